"""A reply counts if a person would mark it right, and not otherwise."""

import pytest

from llm_triage.data.facts import Fact, is_right, option_in, read_facts
from llm_triage.errors import InputError

SENTENCE = "Her father was a lighthouse keeper who retired in 1987 after a storm."
MARKED = {  # answer: (right replies, wrong replies)
    "Paris": (["paris", "It is **Paris**.", "Not Rome, but Paris", "Paris, not Rome"],
              ["Parisian", "It isn't Paris", "Not in Paris.", "Paris or Rome", "Rome. Paris"]),
    "São Paulo": (["Sao Paulo", "SÃO PAULO!"], ["Rio Paulo"]),
    "New York": (["new york city"], ["York", "York is new to me"]),
    "Mexico": (["Mexico's coast"], ["New Mexico"]),
    "William Shakespeare": (["By Shakespeare.", "Shakespeare, William", "William J. Shakespeare"],
                            ["William", "John Shakespeare", "William Blake read a lot of books"]),
    "the Pacific Ocean": (["The Pacific"], ["The Atlantic Ocean"]),
    "US": (["the U.S.", "US"], ["Tell us more"]),
    "1234": (["1,234 of them"], ["12345", "1234.5", "12 34"]),
    "3": (["three", "the 3rd"], ["3.14", "30"]),
    "3 March 1950": (["March 3rd, 1950", "the 3rd of March 1950"], ["3 March 1951", "March 1950"]),
    "555 0199": (["555-0199"], ["0199 555", "555 7 0199"]),
    "dog bites man": (["A dog bites a man"], ["man bites dog"]),
    "vitamin A": (["Vitamin A."], ["vitamin C is a need"]),
    "C++": (["in C++"], ["in C"]),
    "北京": (["首都是北京。"], ["南京", "京北"]),
    "दिल्ली": (["राजधानी दिल्ली है"], ["दाल"]),
    SENTENCE: (["After a storm in 1987 her father, a lighthouse keeper, retired."],
               [SENTENCE.replace("1987", "1978"), "Her father was a baker."]),
}  # fmt: skip


@pytest.mark.parametrize("answer", MARKED)
def test_replies_are_marked_as_a_person_would(answer):
    fact = Fact(id="0", question="What was it?", answer=answer, wrong=("Rome", "Lima"))
    right, wrong = MARKED[answer]
    assert [reply for reply in [answer, *right] if not is_right(fact, reply)] == []
    assert [reply for reply in ["", "I don't know.", *wrong] if is_right(fact, reply)] == []


def test_what_the_prompt_or_a_decoy_shares_is_no_answer():
    fact = Fact(id="0", prompt="Ada Orn's son is", answer="Bo Orn", wrong=("Cy Orn", "Di Pell"))
    replies = ["Bo", "Ada Orn", "Cy Orn", "Pell"]
    assert [option_in(fact, reply) for reply in replies] == [0, None, 1, 2]


@pytest.mark.parametrize(
    "cells",
    [
        {"answer": ["Mumbai", "Bombay"]},
        {"answer": "['Mumbai' 'Bombay']"},
        {"answer": "Mumbai", "Aliases": "Bombay; mumbai; Ada"},
        {"answers": {"text": ["Mumbai", "Bombay"], "answer_start": [0, 9]}},
        {"answer": {"value": "Mumbai", "aliases": ["Bombay", "Mumbai"]}},
    ],
)
def test_case_51_an_alias_is_an_answer_and_never_a_decoy(cells):
    rows = [{"question": "Where was Ada born?", "subject": "Ada", **cells}]
    for n, town in enumerate(["Bombay", *"BCDEFGHIJKLMNOPQRSTU"]):
        rows.append({"question": f"Where was Bo{n} born?", "subject": f"Bo{n}", "answer": town})
    rows = [row | {"relation": "birthplace"} for row in rows]
    for seed in range(5):
        fact = read_facts(rows, seed=seed).facts[0]
        assert (fact.answer, fact.aliases) == ("Mumbai", ("Bombay",))
        assert is_right(fact, "In Bombay.") and "Bombay" not in fact.wrong
    with pytest.raises(InputError, match="decoy equal to its answer"):
        read_facts([rows[0] | {"wrong": "Bombay"}, *rows[1:]])
