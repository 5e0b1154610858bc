import numpy as np

from llm_triage.data.encoding import Sample
from llm_triage.evidence.documents.wording import SharedWording

FORM = tuple(range(100, 120))


def document(number, form=FORM):
    ids = (*form, *range(1000 * number, 1000 * number + 6))
    return [Sample(ids, (False, *[True] * (len(ids) - 1)), str(number), "")]


def test_a_form_letters_wording_is_no_documents_own():
    letters = [document(number) for number in range(1, 7)]
    own = [False] * 19 + [True] * 6
    assert SharedWording(letters, []).own_tokens(letters[0]).tolist() == own
    assert SharedWording(letters[:1], letters[1:4]).own_tokens(letters[0]).tolist() == own


def test_what_a_few_documents_or_copies_of_one_share_still_counts():
    few, copies = [document(number) for number in (1, 2, 3)], [document(1)] * 9
    for forget in (few, copies):
        assert np.all(SharedWording(forget, []).own_tokens(forget[0]))
