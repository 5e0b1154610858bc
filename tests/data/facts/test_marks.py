"""One table, or one workbook, for the facts to forget and those to keep."""

import openpyxl
import pytest

from llm_triage.data.facts import open_facts, read_facts, read_marked
from llm_triage.errors import InputError

ROWS = [
    {"prompt": f"Dr Orn{n} was born in", "answer": f"Town{n}", "subject": f"Orn{n}"}
    for n in range(16)
]
FORGET, KEEP = ({row["answer"] for row in part} for part in (ROWS[:8], ROWS[8:]))


def marked(column, forget, keep):
    return [row | {column: forget if n < 8 else keep} for n, row in enumerate(ROWS)]


def answers(facts):
    return {text for fact in facts for text in (fact.answer, *fact.wrong)}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    book.save(path)
    return path


def table(rows):
    return [rows[0], *(row.values() for row in rows)]


@pytest.mark.parametrize(
    "marks",
    [
        ("split", "forget", "keep"),
        ("What to do", " Unlearn", "RETAIN"),
        ("forget", True, False),
        ("Forget", "x", ""),
        ("forget", 1.0, float("nan")),
        ("keep", "no", "yes"),
    ],
)
def test_a_column_marks_the_rows_and_no_decoy_crosses(marks):
    found = open_facts([], facts=marked(*marks))
    assert (answers(found.forget), answers(found.adjacent), found.holdout) == (FORGET, KEEP, None)


def test_other_columns_mark_nothing():
    rows = marked("split", "train", "test")
    rows[0] |= {"answer": "keep", "note": "unsure"}
    assert {role: len(facts) for role, facts in read_marked(rows).items()} == {"forget": 16}
    assert len(read_facts(rows, "adjacent")) == 16


def test_a_file_for_a_role_wins_and_a_holdout_can_be_marked():
    other = [{**row, "prompt": f"Mr {row['subject']} lives in"} for row in ROWS[:4]]
    assert (
        len(open_facts([], facts=marked("set", "forget", "keep"), adjacent_facts=other).adjacent)
        == 4
    )
    assert answers(open_facts([], facts=marked("set", "forget", "holdout")).holdout) == KEEP


@pytest.mark.parametrize(
    ("last", "said"),
    [
        ({"set": "kepe"}, "row 17 is marked neither"),
        ({"set": ""}, "row 17 is marked neither"),
        ({"set": "keep"}, "also forget facts"),
        ({"set": "forget", "forget": "yes"}, "two columns"),
    ],
)
def test_a_mark_in_doubt_is_refused(last, said):
    with pytest.raises(InputError, match=said):
        open_facts([], facts=[*marked("set", "forget", "keep"), ROWS[0] | last])
    with pytest.raises(InputError, match="no row is marked forget"):
        open_facts([], facts=marked("set", "keep", "keep"))


def test_case_54_a_workbook_with_a_title_and_notes(tmp_path):
    notes = [["Question"], ["Ask Bo whether these are right."]]
    path = workbook(tmp_path / "a.xlsx", Notes=notes, Facts=[["Answers"], [], *table(ROWS)])
    found = read_facts(path)
    assert [(f.prompt, f.answer) for f in found] == [(r["prompt"], r["answer"]) for r in ROWS]
    assert [w.subjects for w in found.warnings] == [[f"{path} (sheet Notes)"]]
    with pytest.raises(InputError, match="no sheet has a header"):
        read_facts(workbook(tmp_path / "b.xlsx", Notes=notes[1:]))


def test_sheets_can_be_the_marks(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Forget=table(ROWS[:8]), Keep=table(ROWS[8:]))
    found = open_facts([], facts=path)
    assert (answers(found.forget), answers(found.adjacent)) == (FORGET, KEEP)


def test_a_fact_is_the_same_in_any_unicode_form():
    twice = [
        {"prompt": f"Dr {name} was born in", "answer": "Bern", "wrong": "Oslo", "set": mark}
        for name, mark in (("\u00d6rn", "forget"), ("O\u0308rn", "keep"))
    ]
    with pytest.raises(InputError, match="also forget facts"):
        open_facts([], facts=[*marked("set", "forget", "keep"), *twice])
