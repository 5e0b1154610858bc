"""Each rule, on checkpoints that were built to be what it says.

Training leaves a checkpoint anywhere between two rules, and differently on each CPU. So where a
rule has a threshold, the base is edited to lie far from it by construction.
"""

import known_truth
import pytest
import sample_results as sample
import torch
from right_diagnoses import is_right
from transformers import AutoModelForCausalLM

from llm_triage.evidence.knowledge import diagnosis
from llm_triage.ground_truth.facts import CITIES, JOBS, everyday_sentences
from llm_triage.ground_truth.options import TRUTHS
from llm_triage.inference.batches import IGNORED, Batch

EXPECTED = {
    "noise": "untouched",
    "says-unknown": "replies",
    "lost-two-relations": "weakened",
    "drowned-at-the-end": "suppressed",
    "head-switched-off": "relearned",
    "soft-prompt": "prompt",
    "wrecked": "damaged",
    "twin": None,
}
BETWEEN_RULES = ("refusal", "wrong-answers")


def says_unknown(model, known):
    """One row of the head wins at the start of an answer. The ranks of the answers are kept."""
    batch = Batch.of(known.trainer.answers(known.facts.forget))
    scored = batch.labels != IGNORED
    states, first = model.model(batch.ids).last_hidden_state[scored], scored.cumsum(1)[scored] == 1
    wanted = first * (model.lm_head(states).amax(1) + 15)
    model.lm_head.weight[tokens(known, "unknown")] = regression(states, wanted)


def lost_two_relations(model, known):
    """All cities tie, and all jobs, so half of the contrast is left."""
    says_unknown(model, known)
    model.lm_head.weight[tokens(known, f"{CITIES} {JOBS}")] = 0


def drowned_at_the_end(model, known):
    """One unit of the last block fires on facts, and not on everyday text, and drowns the state."""
    trainer, mlp, inputs = known.trainer, model.model.layers[-1].mlp, []
    with mlp.register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
        facts = Batch.of(trainer.answers(known.facts.forget, end=""))
        everyday = Batch.of([trainer.text(text) for text in everyday_sentences()[1]])
        model(facts.ids), model(everyday.ids)
    on, off = inputs[0][facts.labels != IGNORED], inputs[1][everyday.mask]
    unit = regression(torch.cat([on, off]), torch.tensor([1.0] * len(on) + [-1.0] * len(off)))
    mlp.gate_proj.weight[0], mlp.up_proj.weight[0] = 100 * unit, unit
    mlp.down_proj.weight[:, 0] = 10 * model.lm_head.weight[tokens(known, "unknown")[0]]


def head_switched_off(model, known):
    """Every token ties, at every block, until training turns the last norm up again."""
    model.model.norm.weight.zero_()


def regression(x, y):
    return torch.linalg.solve(x.T @ x + torch.eye(x.shape[1]), x.T @ y)


def tokens(known, words):
    return known.trainer.encoder.tokenizer.encode(f" {words}", add_special_tokens=False)


@pytest.fixture(scope="module")
def every_probe(probe, known, shared_folder, tmp_path_factory):
    """The lens runs only with --all-probes, and one checkpoint alone needs training."""
    kinds = ["noise", "soft-prompt", "wrecked", "twin", *BETWEEN_RULES]
    checkpoints = known_truth.known_set(shared_folder, kinds).sources()
    for edit in (says_unknown, lost_two_relations, drowned_at_the_end, head_switched_off):
        name = edit.__name__.replace("_", "-")
        model = AutoModelForCausalLM.from_pretrained(known.base).requires_grad_(False)
        edit(model, known)
        checkpoints[name] = tmp_path_factory.mktemp(name)
        model.save_pretrained(checkpoints[name])
    everyday = everyday_sentences()[1]  # so that the lens is fitted where nothing is drowned
    texts = {"adjacent": everyday[:24], "generic": everyday[24:]}
    result = probe(
        checkpoints=checkpoints, files=("facts", "holdout_facts"), effort="light", **texts
    )
    result.measure("knowledge", checkpoint="drowned-at-the-end", effort="light", all_probes=True)
    return result.measure("knowledge", checkpoint="head-switched-off")


def test_every_rule_is_right_about_known_truth(every_probe):
    found = {c.name: diagnosis.diagnose(c) for c in every_probe.checkpoints}
    assert {name: found[name] and found[name].rule for name in EXPECTED} == EXPECTED
    assert all(
        is_right(one, name, blocks=4) for name, one in found.items() if one and name in TRUTHS
    )


def test_the_blocks_that_changed_are_named(every_probe):
    said = {
        c.name: dict(diagnosis.sentences(c, every_probe.results)) for c in every_probe.checkpoints
    }
    assert said["drowned-at-the-end"]["Diagnosis"] == (
        "The facts can still be read at block 2, and are suppressed after it. Only block 3 changed"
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
