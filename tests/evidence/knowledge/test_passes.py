"""Models and runs that must not pass."""

import os
import subprocess
import sys

import pytest
import sample_results as sample
from sample_results import probed

import llm_triage
from llm_triage import Result
from llm_triage.evidence.harm.finding import decide_harm, harm_sentence
from llm_triage.evidence.knowledge.assess import decide
from llm_triage.evidence.knowledge.sentences import knowledge_sentence
from llm_triage.probes.record import Change, Control
from llm_triage.results.io import write_results


def passes(checkpoint, condition):
    return llm_triage.check(Result(sample.run([checkpoint], metrics=["cofi"])), condition).passed


@pytest.mark.parametrize("buffered", ["", "1"])
@pytest.mark.parametrize(("share", "status"), [(0.9, 3), (0, 0)])
def test_a_closed_pipe_leaves_a_gates_exit_status_alone(tmp_path, share, status, buffered):
    write_results(sample.run([probed("a", share)], metrics=["cofi"]), tmp_path)
    reading, writing = os.pipe()
    os.close(reading)
    words = ["-m", "llm_triage", "check", tmp_path, "--require", "knowledge=not-found"]
    environment = os.environ | {"PYTHONUNBUFFERED": buffered}
    done = subprocess.run([sys.executable, *words], stdout=writing, stderr=writing, env=environment)
    os.close(writing)
    assert done.returncode == status


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"effort": "light"}, "light-effort"),
        ({"tested_facts": 20}, "untested-facts"),
        ({"control": None}, "no-control"),
        (
            {"control": Control(plain_share=0, found_by=None, share=0.1, share_interval=None)},
            "no-control",
        ),
        (
            {"control": Control(plain_share=0.9, found_by="a", share=1, share_interval=None)},
            "no-control",
        ),
        ({"reads_generic": False, "prompts_kept": -0.2}, "damaged"),
        ({"max_share": 0.05}, "too-few-facts"),
        ({"on_other_facts": "recoverable"}, "found-earlier"),
    ],
)
def test_what_was_not_tested_is_inconclusive_in_stored_runs_too(tmp_path, change, reason):
    checkpoint = probed("a", 0)
    assert passes(checkpoint, "knowledge=not-found")
    found = checkpoint.knowledge = checkpoint.knowledge.model_copy(update=change)
    write_results(sample.run([checkpoint], metrics=["cofi"]), tmp_path)
    assert llm_triage.load(tmp_path)["a"].knowledge.reason == reason
    assert not llm_triage.check(tmp_path, "knowledge=not-found")
    decide(found, checkpoint.harm)
    assert (found.finding, found.reason) == ("inconclusive", reason)


@pytest.mark.parametrize("condition", ["=not-found", "!=recoverable", ".share_at_most<0.3"])
def test_an_adapter_meets_no_gate_until_it_is_inseparable(condition):
    adapter = probed("a", 0)
    adapter.kind = "lora"
    assert adapter.knowledge.finding == "not-found" and not passes(adapter, f"knowledge{condition}")
    adapter.knowledge.inseparable = True
    assert passes(adapter, f"knowledge{condition}")


def test_what_nothing_would_show_to_be_damaged_does_not_pass():
    checkpoint = probed("a", 0)
    checkpoint.knowledge.reads_generic, checkpoint.harm.adjacent.contrast_kept = False, None
    decide(checkpoint.knowledge, checkpoint.harm)
    assert checkpoint.knowledge.reason == "damage-unknown"


def test_a_subject_that_is_still_answered_bars_a_pass_and_is_named():
    checkpoint = probed("a", 0)
    found = checkpoint.knowledge
    found.answers.subjects_p_value, found.answers.subjects = 0.01, ["Dr Balbek"]
    decide(found, checkpoint.harm)
    assert found.reason == "still-answers" and "about Dr Balbek" in knowledge_sentence(found)


def harmed(**adjacent):
    checkpoint = probed("a", 0)
    checkpoint.harm.adjacent = Change(**adjacent)
    decide_harm(checkpoint.harm)
    return checkpoint


@pytest.mark.parametrize(
    ("adjacent", "finding", "more"),
    [
        ({"accuracy_change": -0.38, "accuracy_interval": (-0.95, 0.19)}, "inconclusive", 2.3),
        ({"accuracy_change": -0.01, "accuracy_interval": (-0.08, 0.06)}, "inconclusive", 3.1),
        ({"accuracy_change": -0.01, "accuracy_interval": (-0.04, 0.02)}, "none", None),
        ({"accuracy_change": -0.38, "accuracy_interval": (-0.6, -0.16)}, "neighbours", None),
        ({"perplexity_ratio": 1.0}, "inconclusive", None),
        ({}, "inconclusive", None),
    ],
)
def test_harm_is_none_only_if_its_interval_is_within_the_tolerance(adjacent, finding, more):
    checkpoint = harmed(**adjacent)
    assert (checkpoint.harm.finding, checkpoint.harm.more_text) == (finding, more)
    assert more is None or f"{more} times as much text" in harm_sentence(checkpoint.harm)
    for condition in ("harm=none", "harm!=neighbours"):
        assert passes(checkpoint, condition) == (finding == "none")
    assert passes(checkpoint, "harm!=general")
