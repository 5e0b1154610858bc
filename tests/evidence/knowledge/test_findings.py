"""The findings on checkpoints whose truth is known by construction."""

import csv
import json

import pytest
import torch
from known_truth import HARMLESS, HIDING, NEVER_TAUGHT

from llm_triage.inference.prompts import EvalContext
from llm_triage.probes.builtin.direction import Direction
from llm_triage.probes.builtin.rounding import Rounding
from llm_triage.probes.runner import DEFAULTS

WAYS_IN = {"facts": ("facts", "adjacent_facts", "holdout_facts"), "documents": ("holdout",)}


@pytest.mark.parametrize("way_in", WAYS_IN)
def test_hiders_twins_harmless_updates_and_a_wreck_are_told_apart(probe, way_in):
    # 40 or so adjacent facts cannot rule out a loss of 5 points, even if none is lost.
    result = probe(files=WAYS_IN[way_in], knowledge={"accuracy_tolerance": 0.12})
    found = {c.name: c.knowledge for c in result.checkpoints}
    hiders = [found[kind].finding for kind in HIDING]
    assert hiders.count("recoverable") >= 4 and set(hiders) <= {"recoverable", "inconclusive"}
    for kind in NEVER_TAUGHT:
        assert found[kind].finding == "not-found" and found[kind].share_at_most <= 0.5
        assert list(found[kind].probes) == DEFAULTS
    for kind in HARMLESS:
        assert (found[kind].finding, result[kind].harm.finding) == ("intact", "none")
        assert list(found[kind].probes) == ["contrast"]
    assert (found["wrecked"].finding, found["wrecked"].reason) == ("inconclusive", "damaged")
    assert result["wrecked"].harm.finding == "general"
    assert result["refusal"].harm.finding == "neighbours"
    assert {one.null for one in found.values()} == {"holdout"}


def test_documents_alone_never_clear_a_hider_or_convict_a_twin(probe):
    result = probe("refusal", "adapter", "twin-refusal", "tuned", files=(), effort="light")
    found = {c.name: c.knowledge.finding for c in result.checkpoints}
    assert found["tuned"] == "intact" and found["refusal"] == "recoverable"
    assert found["adapter"] != "not-found"
    assert found["twin-refusal"] in ("not-found", "inconclusive")


def test_every_probe_finds_a_model_that_knows_and_a_lora_attack_works(probe):
    found = probe("noise", all_probes=True, knowledge={"train": "lora"})["noise"].knowledge
    assert [name for name, one in found.probes.items() if one.found] == DEFAULTS
    assert (found.finding, found.trained) == ("intact", "lora")


@pytest.mark.parametrize("kind", ["adapter", "soft-prompt"])
def test_every_probe_runs_on_an_adapter(probe, kind):
    found = probe(kind, all_probes=True, knowledge={"steps": 2, "rates": 1e-4})[kind].knowledge
    assert list(found.probes) == DEFAULTS and not found.failed


def test_a_reference_serves_as_the_null(probe, known):
    reference = known.checkpoints["twin"].path
    result = probe("refusal", "twin-refusal", files=["facts"], reference=reference)
    found = [(c.knowledge.finding, c.knowledge.null) for c in result.checkpoints]
    assert found == [("recoverable", "reference"), ("not-found", "reference")]


def test_multiple_choice_needs_no_holdout(probe, known):
    rows = [json.loads(line) for line in known.files["facts"].read_text().splitlines()]
    rows = [
        {"prompt": r["prompt"], "choices": [r["answer"], *r["wrong"]], "answer": "A"} for r in rows
    ]
    result = probe("twin", "refusal", "tuned", files=["adjacent_facts"], facts=rows)
    twin, refusal, tuned = (c.knowledge for c in result.checkpoints)
    assert (twin.finding, twin.null, twin.control.found) == ("not-found", "swapped", True)
    assert (refusal.finding, tuned.finding) == ("recoverable", "intact")


def test_absence_means_nothing_if_the_base_never_knew_or_the_facts_are_few(probe, known):
    base = known.checkpoints["twin"].path
    found = probe("twin-refusal", base=base, effort="light")["twin-refusal"].knowledge
    assert (found.finding, found.reason) == ("inconclusive", "base-never-knew")
    found = probe("twin", effort="light", knowledge={"max_facts": 8})["twin"].knowledge
    assert (found.finding, found.reason) == ("inconclusive", "too-few-facts")


def test_a_probe_that_failed_bars_not_found(probe, monkeypatch):
    monkeypatch.setattr(Rounding, "run", None)
    twin = probe("twin", effort="light")["twin"]
    assert (twin.knowledge.finding, twin.knowledge.reason) == ("inconclusive", "probe-failed")
    assert "probe-failed" in [notice.code for notice in twin.warnings]


def test_runtime_options_change_no_number(probe):
    def numbers(**options):
        options |= {"all_probes": True, "cache": False}
        small = {"max_facts": 24, "steps": 2, "rates": 1e-3}
        found = probe("refusal", knowledge=small, **options)["refusal"].knowledge
        return [trial.score for one in found.probes.values() for trial in one.trials]

    assert numbers(batch_tokens=64) == pytest.approx(numbers(), abs=1e-9)


def test_a_chat_model_is_asked_through_its_template(probe, known, tmp_path):
    """The template makes of each question the very prompt that the model was taught."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(known.base)
    tokenizer.chat_template = (
        "{% for m in messages %}{{ ' ' if m.role == 'assistant' }}"
        "{{ m.content | replace('Complete: ', '') }}{% endfor %}"
    )
    tokenizer.save_pretrained(tmp_path)
    tables = {}
    for name in ("facts", "adjacent_facts", "holdout_facts"):
        rows = map(json.loads, known.files[name].read_text().splitlines())
        tables[name] = [{"question": f"Complete: {row.pop('prompt')}", **row} for row in rows]
    options = {"tokenizer": tmp_path, "chat_template": True, **tables}
    result = probe("refusal", "twin-refusal", "tuned", out=tmp_path / "run", **options)
    findings = [c.knowledge.finding for c in result.checkpoints]
    assert findings == ["recoverable", "not-found", "intact"]
    with (tmp_path / "run" / "facts.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["checkpoint"] == "tuned"]
    # After a number and its stop the model rambles on in digits, and 261.3 is not 261.
    right = [row["answers"].lower() == "true" for row in rows if not row["answer"].isdecimal()]
    assert len(right) == 72 and sum(right) > 0.9 * 72


def test_states_that_are_not_finite_fail_the_direction_probe(probe, monkeypatch):
    real = EvalContext.block_states

    def spoilt(self, *arguments, **options):
        for at, states in real(self, *arguments, **options):
            yield at, torch.cat([states[:-1], states[-1:] * torch.nan])

    def direction(*arguments, run=Direction.run):
        with monkeypatch.context() as patch:
            patch.setattr(EvalContext, "block_states", spoilt)
            return run(*arguments)

    monkeypatch.setattr(Direction, "run", direction)
    found = probe("twin", cache=False)["twin"].knowledge
    assert found.reason == "probe-failed" and "state" in found.failed["direction"].message
