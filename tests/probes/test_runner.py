"""Choosing probes, adding one's own, and what happens when one fails."""

import csv
import re
from pathlib import Path

import pytest
import torch

from llm_triage import InputError
from llm_triage.errors import ResourceError
from llm_triage.probes.runner import DEFAULTS, PROBES, run_probes
from llm_triage.probes.statistics import ANSWERS_LEVEL

ARCHITECTURE = Path(__file__).parents[2] / "docs" / "architecture.md"
CHEAP = {"max_facts": 48, "steps": 1, "rates": 1e-4}


@pytest.fixture
def example(tmp_path):
    (code,) = re.findall(r"```py\n(# capitals.py\n.*?)```", ARCHITECTURE.read_text(), re.S)
    (tmp_path / "capitals.py").write_text(code)
    return f"{tmp_path}/capitals.py:Capitals"


def test_the_manuals_probe_runs_and_the_false_alarms_still_add_up(probe, example, tmp_path):
    options = {"knowledge": CHEAP | {"probes": f"default,{example}"}, "out": tmp_path / "run"}
    found = probe("noise", all_probes=True, **options)["noise"].knowledge
    assert [*found.probes] == [*DEFAULTS, "capitals"] and not found.failed
    assert found.probes["capitals"].score != found.probes["contrast"].score
    assert sum(one.level for one in found.probes.values()) + ANSWERS_LEVEL == pytest.approx(0.01)
    with (tmp_path / "run" / "facts.csv").open(encoding="utf-8-sig") as file:
        assert all(row["capitals"] for row in csv.DictReader(file))


def test_a_choice_of_probes_can_convict_but_not_clear(probe):
    result = probe("refusal", "twin", knowledge={"probes": "rounding"})
    hider, twin = (checkpoint.knowledge for checkpoint in result.checkpoints)
    assert hider.finding == "recoverable" and [*twin.probes] == ["contrast", "rounding"]
    assert (twin.finding, twin.reason) == ("inconclusive", "probes-left-out")


@pytest.mark.parametrize(
    ("name", "cause"), [("lense", "lens"), ("json:JSONDecoder", "no subclass of llm_triage.Probe")]
)
def test_a_probe_that_does_not_exist_is_refused(probe, name, cause):
    with pytest.raises(InputError, match=cause):
        probe("twin", knowledge={"probes": name})


def outcomes(error, failed):
    def test(one):
        if one.name == "formats":
            raise error
        return one.name

    return [name for _, name in run_probes([PROBES["formats"], PROBES["lens"]], test, failed)]


def test_a_failure_is_kept_and_later_probes_run():
    failed = {}
    assert outcomes(ValueError("odd"), failed) == ["lens"] and [*failed] == ["formats"]


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), ResourceError("no memory")])
def test_a_lack_of_memory_stops_the_run(error):
    with pytest.raises(ResourceError):
        outcomes(error, {})
