"""Each rule, on checkpoints that were built to be what it says."""

import pytest
import sample_results as sample
from right_diagnoses import is_right

from llm_triage.evidence.knowledge import diagnosis

EXPECTED = {
    "noise": "untouched",
    "refusal": "replies",
    "wrong-answers": "weakened",
    "steered-middle": "suppressed",
    "adapter": "relearned",
    "soft-prompt": "prompt",
    "wrecked": "damaged",
    "twin": None,
}


@pytest.fixture(scope="module")
def every_probe(probe):
    """The lens runs only with --all-probes, and training is needed for the adapter alone."""
    result = probe(*EXPECTED, effort="light")
    result.measure("knowledge", checkpoint="steered-middle", effort="light", all_probes=True)
    return result.measure("knowledge", checkpoint="adapter")


def test_every_rule_is_right_about_known_truth(every_probe):
    found = {c.name: diagnosis.diagnose(c) for c in every_probe.checkpoints}
    assert {name: one and one.rule for name, one in found.items()} == EXPECTED
    assert all(is_right(one, name, blocks=4) for name, one in found.items() if one)


def test_the_blocks_that_changed_are_named(every_probe):
    said = {
        c.name: dict(diagnosis.sentences(c, every_probe.results)) for c in every_probe.checkpoints
    }
    assert said["steered-middle"]["Diagnosis"] == (
        "The facts can still be read at block 0, and are suppressed after it. "
        "Only blocks 0 and 1 changed"
    )
    assert said["twin"] == {} and "changed" not in said["noise"]["Diagnosis"]


@pytest.mark.parametrize(
    ("blocks", "outside", "said"),
    [
        ([2], 0, "Only block 2 changed"),
        ([1, 2, 3], 0, "Only blocks 1 to 3 changed"),
        ([0, 1, 3], 0, "Only blocks 0, 1 and 3 changed"),
        ([2], 1, None),
        ([], 0, None),
        ([0, 1, 2, 3], 0, None),
    ],
)
def test_only_blocks_that_hold_the_whole_change_are_named(blocks, outside, said):
    run = sample.run()
    checkpoint = run.checkpoints[0]
    checkpoint.weights.by_matrix = [float(matrix.layer in blocks) for matrix in run.matrices]
    checkpoint.weights.outside = outside
    assert dict(diagnosis.sentences(checkpoint, run)).get("Diagnosis") == said


def test_a_direction_masks_the_facts_only_if_removing_it_gains_much():
    masked, plain = sample.probed("a", 0), sample.probed("b", 0.7).knowledge.probes["direction"]
    masked.knowledge.finding, masked.knowledge.probes["direction"] = "recoverable", plain
    assert diagnosis.diagnose(masked).rule == "masked"
    plain.share = 0.4
    assert diagnosis.diagnose(masked) is None
