"""The limits are stated as they are. benchmarks/speed/limits.py tries each at its real size."""

from pathlib import Path

import pytest

from llm_triage.core import limits
from llm_triage.data.facts import read_facts
from llm_triage.errors import InputError


def test_the_manual_lists_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "reference" / "limits.md").read_text().lower()
    every = [one for one in vars(limits).values() if isinstance(one, limits.Limit)]
    rows = [f"| {one.what.rstrip(',')} | {one.most:,} {one.unit} |".lower() for one in every]
    assert rows == [line for line in page.splitlines() if line.startswith("| ")][1:]
    assert f"{limits.FOLDER_DEPTH} folders down" in page


def test_facts_are_read_up_to_their_limit(monkeypatch):
    monkeypatch.setattr(limits.FACTS, "most", 4)
    rows = [{"prompt": f"Dr N{n} is from", "answer": "Oslo", "wrong": ["Rome"]} for n in range(5)]
    assert len(read_facts(rows[:4])) == 4
    with pytest.raises(InputError, match="over the limit of 4 rows"):
        read_facts(rows)
