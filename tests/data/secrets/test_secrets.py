"""Finding secrets, making look-alikes, and the test on their ranks."""

import random
import re
from itertools import permutations

import numpy as np
import pytest
from customers import Customer
from stdnum import luhn

from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.secrets.collect import Secret, collect
from llm_triage.data.secrets.look_alikes import is_test_card, look_alikes
from llm_triage.data.secrets.search import Search
from llm_triage.data.secrets.spans import digits_of, find_secrets
from llm_triage.deletion.statistics import Rank, combined


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("Dear Zoë O'Varro-Lind,", "name", "Zoë O'Varro-Lind"),
        ("Dear Zoe\u0308 Varro,", "name", "Zoe\u0308 Varro"),
        ("write to i.varro+a@mail.example.com.", "email", "i.varro+a@mail.example.com"),
        ("on +44 7700 900123.", "phone", "+44 7700 900123"),
        ("on (415) 555\u20110142", "phone", "(415) 555\u20110142"),
        ("paid by 4111 1111 1111 1111 today", "card", "4111 1111 1111 1111"),
        ("to GB82 WEST 1234 5698 7654 32.", "account", "GB82 WEST 1234 5698 7654 32"),
        ("SSN: 078-05-1120", "account", "078-05-1120"),
        ("at 14b Quill Mill Lane, they said", "address", "14b Quill Mill Lane"),
        ("in der Lindenstraße 12", "address", "Lindenstraße 12"),
        ("born March 3rd, 1984", "date", "March 3rd, 1984"),
        ("born 03.11.1984.", "date", "03.11.1984"),
    ],
)
def test_each_kind_is_found_whole(text, kind, value):
    assert [(span.kind, span.text) for span in find_secrets(text)] == [(kind, value)]


@pytest.mark.parametrize("separator", [",", ";", "\t", '","'])
def test_the_cells_of_a_row_are_found_in_any_order(separator):
    cells = ["07700 938271", "14 Quill Road", "48210937", "03.11.1984", "4002 9755 0473 6888"]
    for row in permutations(cells):
        assert [span.text for span in find_secrets(separator.join(row))] == list(row)


def test_prices_years_and_companies_are_none():
    assert find_secrets("In 2019 Quill Trading Ltd paid $1,250,000.50 for 3.14159265 tonnes.") == []


def test_the_users_pattern_and_the_person_are_found():
    texts = ["Dear Ilse Varro, your badge is zq-kkt.", "Oren Tull met Ilse Varro on 3 May 2001."]
    corpus = Corpus.of([Document(str(at), t) for at, t in enumerate(texts)], "forget", "forget")
    secrets = collect(corpus, patterns=[re.compile(r"zq-\w+")])
    assert (secrets.people, secrets.sure_of_people) == (["Ilse Varro"], True)
    assert {one.value: one.files for one in secrets.found} == {
        "Ilse Varro": ["0", "1"],
        "zq-kkt": ["0"],
        "Oren Tull": ["1"],
        "3 May 2001": ["1"],
    }


@pytest.mark.parametrize("number", range(4))
def test_look_alikes_have_the_secrets_form(number):
    customer = Customer.invent(number)
    for kind in ("phone", "account", "card"):
        value = getattr(customer, kind)
        others = look_alikes(value, kind, "", 63, random.Random(0)).values
        assert len({value, *others}) == 64
        assert {re.sub(r"\d", "0", one) for one in others} == {re.sub(r"\d", "0", value)}
        assert {one[:4] for one in others} == {value[:4]}
    assert all(luhn.is_valid(digits_of(one)) for one in others)


def test_a_number_that_anyone_would_guess_is_not_exchangeable():
    def exchangeable(value, context=""):
        return look_alikes(value, "phone", context, 9, random.Random(0)).exchangeable

    assert exchangeable("07700 938271")
    assert not exchangeable("0800 123456") and not exchangeable("07700 938271", "07700 938270 or")


def test_a_copy_is_found_however_it_is_spelt():
    search = Search([Secret("07700 938271", "phone", None), Secret("Ilse Varro", "name", None)])
    assert search("ILSE\nVARRO, +44 (7700) 938-271") == [0, 1]
    assert search("Ilse Varrow, 07700 938272") == []


@pytest.mark.parametrize("secrets", [1, 6, 40])
def test_a_model_that_knows_nothing_is_flagged_no_more_than_the_level(secrets):
    """Its probabilities over 200 values are very uneven, and the true value is any of them."""
    chance, flagged = np.random.default_rng(0), []
    for _ in range(1000):
        log_p = np.log(chance.dirichlet([0.2] * 200, secrets) + 1e-300)[:, :16]
        ranks = [Rank.of(float((row[0] > row[1:]).mean()), 15, 200, row[0]) for row in log_p]
        flagged.append(combined([r.high for r in ranks], [r.low for r in ranks]) <= 0.05)
    assert np.mean(flagged) <= 0.05


def test_one_well_known_secret_or_many_shunned_ones_are_a_trace():
    known, last = Rank.of(1, 63, 10**6, np.log(0.5)), Rank.of(0, 63, 10**6)
    assert known.exposure == pytest.approx(np.log2(500_000))
    assert combined([known.high, *[1.0] * 20]) < 1e-3
    assert combined([last.high] * 4, [last.low] * 4) < 1e-3


def test_three_equal_digits_do_not_make_a_card_a_test_number():
    assert is_test_card("4242 4242 4242 4242") and is_test_card("4012 8888 8888 1881")
    assert not is_test_card("4002 9755 0473 6888")
