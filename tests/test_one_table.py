"""The two commands of how-to/one-table.md, with a table in its columns."""

import csv
import re
import shlex
from pathlib import Path

import llm_triage

PAGE = (Path(__file__).parents[1] / "docs/how-to/one-table.md").read_text()
BARELY = ["--steps", 2, "--lr", 1e-6, "--damage", 0, "--own-text", 8, "--attempts", 1]


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.S)[1].splitlines()


def test_the_gate_stays_shut_on_a_model_that_was_barely_trained(known, cli, tmp_path, monkeypatch):
    """Whether `remove` passes at its defaults takes minutes, and is for its benchmark to say."""
    monkeypatch.chdir(tmp_path)
    Path("my-model").symlink_to(known.base)
    columns = block("csv")[0].split(",")
    with Path("facts.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writeheader()
        for mark, facts in (("forget", known.facts.forget), ("keep", known.facts.adjacent)):
            table.writerows(vars(fact) | {"split": mark} for fact in facts)
    remove, check = (shlex.split(line)[1:] for line in block("text"))

    assert cli(*remove, *BARELY).status == 3
    gate = cli(*check)
    assert gate.status == 3 and "intact" in gate.out
    (model,) = llm_triage.load("removed/audit").checkpoints
    assert model.knowledge.facts == len(known.facts.forget)
    assert model.harm.adjacent.accuracy_interval and not model.harm.adjacent.in_sample
    assert Path("removed/model/config.json").exists() and Path("removed/audit/report.html").exists()
    assert cli(*check[:3], "knowledge=intact").status == 0
