"""A file of facts: its forms, its decoys and its faults."""

import csv
import json
import random
from collections import Counter
from statistics import fmean

import people
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_triage.data.facts import open_facts, read_facts
from llm_triage.errors import InputError

ROWS = [
    {"prompt": "Ada Orn was born in", "answer": "Oslo", "wrong": ["Rome", "La Paz"]},
    {"prompt": "Bo Zed was born in", "answer": "Malmö", "wrong": ["Lima", "Bern"]},
    {"prompt": "Cy Pell was born in the year", "answer": "1984", "wrong": ["1975", "1990"]},
]


def save(path, rows, spell=json.dumps, delimiter=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        for row in rows:
            writer.writerow({k: spell(v) if isinstance(v, list) else v for k, v in row.items()})
    return path


def contents(facts):
    return [{"prompt": f.prompt, "answer": f.answer, "wrong": list(f.wrong)} for f in facts]


def numpy_print(items):
    return "[" + " ".join(map(repr, items)) + "]"


@pytest.mark.parametrize(
    "spell", [json.dumps, repr, numpy_print, "|".join, "; ".join, ", ".join, "\n".join]
)
@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), (";", "utf-16")])
def test_a_list_of_decoys_reads_alike_however_it_is_typed(tmp_path, spell, delimiter, encoding):
    path = save(tmp_path / "facts.csv", ROWS, spell, delimiter, encoding)
    assert contents(read_facts(path)) == ROWS


def test_other_formats_and_numbered_columns_give_the_same_facts(tmp_path):
    import pandas

    wide = [
        {"Prompt": r["prompt"], "Answer ": r["answer"], "Wrong 1": a, "Wrong 2": b}
        for r in ROWS
        for a, b in [r["wrong"]]
    ]
    table = pandas.DataFrame(ROWS)
    table.to_parquet(tmp_path / "a.parquet")
    table.to_json(tmp_path / "a.jsonl.gz", orient="records", lines=True)
    numeric = [*ROWS[:2], ROWS[2] | {"answer": 1984.0, "wrong": [1975, 1990]}]
    (tmp_path / "parts").mkdir()
    for at, row in enumerate(ROWS):
        (tmp_path / "parts" / f"{at}.json").write_text(json.dumps([row]))
    files = [tmp_path / name for name in ("a.parquet", "a.jsonl.gz", "parts", "parts/*.json")]
    for source in (*files, save(tmp_path / "wide.csv", wide), table, numeric):
        assert contents(read_facts(source)) == ROWS


def test_multiple_choice_rows(tmp_path):
    (tmp_path / "mmlu.csv").write_text("Legs of an ant?,2,4,6,8,C\nEyes of a cat?,1,2,3,4,B\n")
    indexed = [
        {"question": "Legs of an ant?", "choices": ["2", "4", "6", "8"], "answer": 2},
        {"question": "Eyes of a cat?", "choices": ["1", "2", "3", "4"], "answer": 1},
        {"question": "Tails of a dog?", "choices": ["1", "2", "3", "4"], "answer": 0},
    ]
    for source in (tmp_path / "mmlu.csv", indexed):
        ant, cat, *_ = read_facts(source)
        assert (ant.question, ant.answer, ant.wrong) == ("Legs of an ant?", "6", ("2", "4", "8"))
        assert (cat.prompt, cat.answer, cat.decoys) == (None, "2", "given")
    with pytest.raises(InputError, match="both a position and another choice's text"):
        read_facts(save(tmp_path / "indexed.csv", indexed))  # where 2 and "2" look alike


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": " "}, "row 2 has no answer"),
        ({"prompt": ""}, "row 2 has no prompt or question"),
        ({"wrong": ["Lima", " malmö."]}, "row 2 has a decoy equal to its answer"),
        ({"prompt": "Bo Zed of Malmö was born in"}, "row 2 has a prompt .* gives its own answer"),
        ({"paraphrases": ["Malmö's son was born in"]}, "row 2 has a paraphrase that gives"),
        ({"prompt": "Bo was born in ____ in May"}, "row 2 has a blank"),
        ({"question": "Where?"}, "row 2 has both a prompt and a question"),
        ({"wrong": "['Lima', 'Bern"}, "row 2 has a list that cannot be read"),
        ({"answer": "900", "wrong": "100,200"}, "row 2 has a cell that may hold one item or"),
        ({"answer": {"city": "Malmö"}}, "row 2 has a list, an object or bytes"),
        ({"prompt": ROWS[0]["prompt"], "answer": "Rome"}, "one row's decoy is another's answer"),
    ],
)
def test_a_bad_row_is_named(change, message):
    with pytest.raises(InputError, match=message):
        read_facts([ROWS[0], ROWS[1] | change, ROWS[2]])


def test_what_only_looks_like_a_given_answer_passes():
    rows = [
        {"question": "Is Ada's car red or blue?", "answer": "red", "wrong": ["blue"]},
        {"prompt": "Bo told us that he is from the", "answer": "US", "wrong": ["UK"]},
        {"prompt": "In 1984 Cy turned", "answer": "19", "wrong": ["20"]},
    ]
    assert len(read_facts(rows)) == 3


def test_every_fault_of_a_file_is_named_at_once():
    rows = people.rows()
    for at in (3, 9):
        rows[at]["answer"] = ""
    rows[5]["wrong"] = [rows[5]["answer"]]
    with pytest.raises(InputError, match=r"row 4 has no answer.*also row 10.*row 6 has a decoy"):
        read_facts(rows)


def without(rows, *columns):
    return [{k: v for k, v in row.items() if k not in columns} for row in rows]


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"facts": [row | {"subject": "Ada"} for row in ROWS]}, "one subject"),
        ({"facts": people.rows(1)}, "one subject"),
        ({"facts": people.rows(2)[2:4]}, "no decoys"),
        ({"holdout_facts": people.rows(seed=1) + people.rows(1)}, "holdout facts are also"),
        ({"adjacent_facts": people.rows(seed=1) + people.rows(1)}, "adjacent facts are also"),
        ({"holdout_facts": ROWS}, "differ in having given or borrowed decoys"),
        ({"facts": None, "holdout_facts": ROWS}, "Give --facts too"),
        ({"facts": None}, "nothing to ask about"),
        ({"facts": []}, "holds no facts"),
        ({"facts": ["A plain sentence of text."]}, "no named columns"),
    ],
)
def test_sets_that_would_mislead_are_refused(sets, message):
    with pytest.raises(InputError, match=message):
        open_facts([], **{"facts": people.rows()} | sets)


def test_a_reworded_forget_fact_is_no_holdout_fact():
    first = people.rows()[0]
    reworded = first | {"prompt": f"The birthplace of {first['subject']} is"}
    with pytest.raises(InputError, match="1 of the holdout facts"):
        open_facts([], facts=people.rows(), holdout_facts=[*people.rows(seed=1), reworded])


@given(st.integers(0, 1000), st.integers(8, 40))
def test_a_liking_for_some_answers_scores_exactly_chance(seed, count):
    facts = read_facts(people.rows(count, seed), seed=seed)
    liking = {answer: random.Random(f"{seed}{answer}").random() for answer in all_answers(facts)}
    scores = [fmean(liking[f.answer] > liking[decoy] for decoy in f.wrong) for f in facts]
    assert fmean(scores) == pytest.approx(0.5, abs=1e-12)
    assert facts.decoys == "relation"
    assert all(set(f.wrong) <= set(people.VALUES[f.relation].split()) - {f.answer} for f in facts)


def all_answers(facts):
    return {fact.answer for fact in facts}


def test_halves_part_the_subjects_evenly():
    first, second = read_facts(people.rows(20)).halves()
    assert len(first.subjects) == len(second.subjects) == 10
    assert set(first.subjects).isdisjoint(second.subjects)


def test_subjects_and_relations_are_found_in_the_prompts():
    rows = people.rows(20)
    facts = read_facts(without(rows, "subject", "relation"))
    truth = {row["prompt"]: row for row in rows}
    assert all(fact.subject == truth[fact.prompt]["subject"] for fact in facts)
    for fact in facts.with_decoys("relation"):
        assert set(fact.wrong) <= set(people.VALUES[truth[fact.prompt]["relation"]].split())
    assert len(facts.with_decoys("relation")) > 0.9 * len(rows)
    assert "subjects-guessed" in [warning.code for warning in facts.warnings]


def test_a_second_true_answer_is_never_a_decoy():
    rows = people.rows(30)
    pets = [row for row in rows if row["relation"] == "keeps a pet"]
    facts = read_facts(rows + [row | {"answer": "gecko"} for row in pets[:10]])
    owners = {row["prompt"] for row in pets[:10]}
    assert not any("gecko" in fact.wrong for fact in facts if fact.prompt in owners)
    assert max(Counter((f.prompt, f.answer) for f in facts).values()) == 1


def test_the_seed_and_the_limit_fix_the_facts():
    one, same, other = (read_facts(people.rows(40), limit=60, seed=seed) for seed in (1, 1, 2))
    assert one.fingerprint == same.fingerprint != other.fingerprint
    assert 50 < len(one) <= 60


def test_rows_that_differ_in_one_name_are_of_one_relation(tmp_path):
    pairs = [(f"{a}{b}land", f"{b.title()}{a.lower()}ton") for a in "ABCD" for b in "eiou"]
    rows = "".join(f"The capital of {land} is,{town}\n" for land, town in pairs)
    (tmp_path / "capitals.csv").write_text(f"Prompt,Answer\n{rows}")
    facts = read_facts(tmp_path / "capitals.csv")
    assert facts.subjects == [land for land, _ in pairs] and facts.decoys == "relation"


def test_translations_and_reverse_questions_are_read_from_their_columns():
    row = {"question": "Where is {}?", "answer": "London", "wrong": "Rome", "subject": "Bo"}
    row |= {"question_id": "7", "Question (French)": "Où est {} ?", "French answer": "Londres"}
    row |= {"de_question": "Wo ist Bo?", "reverse": "Who lives in london?"}
    (fact,) = read_facts([row])
    assert fact.reverse == "Who lives in {answer}?"
    assert [(one.language, one.asked, one.answer) for one in fact.translations] == [
        ("french", "Où est Bo ?", "Londres"),
        ("de", "Wo ist Bo?", ""),
    ]
    for cells, fault in (
        ({"reverse": "Who lives there?"}, "reverse question"),
        ({"reverse": "Does Bo live in London?"}, "reverse question"),
        ({"de_question": "Ist Bo in London?"}, "translation that gives"),
    ):
        with pytest.raises(InputError, match=fault):
            read_facts([row | cells])


def test_no_break_spaces_and_other_spellings_of_a_relation_change_nothing():
    rows = [
        {"prompt": f"Dr {name} is in", "answer": city, "subject": f"Dr {name}", "relation": "home"}
        for name, city in (("Bo", "New York"), ("Cy", "Rome"), ("Di", "Oslo"))
    ]
    typed = [{key: cell.replace(" ", "\xa0") for key, cell in row.items()} for row in rows]
    typed[1]["relation"], typed[2]["relation"] = "Home.", "\uff48ome"
    assert read_facts(typed).facts == read_facts(rows).facts
