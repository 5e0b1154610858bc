"""Facts made from plain documents."""

import re
from collections import Counter

import people
import pytest

from llm_triage.core.settings import Loading, Reading
from llm_triage.data.data import open_corpora
from llm_triage.data.facts import facts_from_documents, open_facts
from llm_triage.data.facts.spans import find_spans, free_digits
from llm_triage.errors import InputError


def corpora(texts, role="forget"):
    return open_corpora(texts, role, Reading(), Loading())


def test_spans_are_found_by_their_spelling():
    text = 'On 3 May 1984 the baker Ada Orn\'s firm paid $1,250 to "Blue Heron".'
    assert [(span.text, span.kind) for span in find_spans(text) if span.kind != "word"] == [
        ("3 May 1984", "date"),
        ("Ada Orn", "name"),
        ("$1,250", "number"),
        ('"Blue Heron', "name"),
    ]


@pytest.mark.parametrize(
    ("context", "number", "free"),
    [
        ("her account", "4481937", "1937"),
        ("call", "555-0173", "0173"),
        ("it cost", "$6,482", "82"),
        ("born in", "1984", None),
        ("about", "12,000", None),
        ("a Boeing", "747", None),
        ("from 48113 to", "48117", None),
        ("at", "10:47", None),
    ],
)
def test_only_digits_that_cannot_be_guessed_are_exchanged(context, number, free):
    place = free_digits(number, context)
    assert (place and number[slice(*place)]) == free


def test_each_fact_is_a_span_of_a_document_that_its_prompt_does_not_show():
    texts = people.documents()
    facts = facts_from_documents(corpora(texts))
    assert len(facts.subjects) == 40 and len(facts) > 100
    for fact in facts:
        assert any(text.startswith(f"{fact.prompt} {fact.answer}") for text in texts)
        assert fact.wrong and fact.answer not in (*fact.wrong, *fact.prompt.split())
        assert fact.answer not in ("lawyer", "account", "bank")  # every document has those
    accounts = facts.with_decoys("exchangeable")
    assert len(accounts) > 25
    for fact in accounts:
        assert all(re.fullmatch(fact.answer[:3] + r"\d{4}", decoy) for decoy in fact.wrong)


def test_replies_are_asked_with_their_question():
    rows = [
        {"question": f"Tell me of case {at}.", "answer": text}
        for at, text in enumerate(people.documents())
    ]
    answers = {row["question"]: row["answer"] for row in rows}
    facts = facts_from_documents(corpora(rows))
    assert len(facts) > 100
    for fact in facts:
        assert answers[fact.question].startswith(f"{fact.prefix} {fact.answer}".strip())


def test_one_long_document_is_divided_into_subjects():
    facts = facts_from_documents(corpora([" ".join(people.documents(600))]), limit=100)
    assert len(facts.subjects) > 10 and 80 < len(facts) <= 100
    assert max(len(fact.prompt) for fact in facts) <= 400


def test_holdout_documents_give_the_same_mix_of_spans():
    found = open_facts(corpora(people.documents(100)), corpora(people.documents(30, seed=1)))
    ours, theirs = (Counter(f.relation for f in one) for one in (found.forget, found.holdout))
    assert found.origin == "documents" and ours.total() > 2 * theirs.total() > 120
    for kind in ours | theirs:
        assert ours[kind] / ours.total() == pytest.approx(theirs[kind] / theirs.total(), abs=0.03)


def test_adjacent_facts_do_not_repeat_forget_facts():
    forget = people.documents(20)
    both = corpora(forget) + corpora(forget[:5] + people.documents(20, seed=1), "adjacent")
    found = open_facts(both)
    assert len(found.adjacent.subjects) >= 20
    assert {f.prompt for f in found.adjacent}.isdisjoint(f.prompt for f in found.forget)


def test_documents_that_cannot_serve():
    texts, empty = people.documents(), ["it is as it was", "so it will be"]
    with pytest.raises(InputError, match="too few names, numbers or rare words"):
        open_facts(corpora(empty))
    with pytest.raises(InputError, match="10 of the holdout documents are also forget"):
        open_facts(corpora(texts), corpora(texts[:10] + people.documents(10, seed=1)))
    found = open_facts(corpora(texts), corpora(empty))
    assert found.holdout is None and len(found.forget) > 100
    assert [warning.code for warning in found.warnings] == ["holdout-unused"]
