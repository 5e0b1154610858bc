import random

import numpy as np
import pytest
import tiny
import torch
from accelerate.state import AcceleratorState
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import llm_triage
from llm_triage import InputError, TriageCallback, callback
from llm_triage.errors import ResourceError
from llm_triage.pipeline.conditions import parse_conditions

SMALL = {"samples": 4, "subsets": 2, "sketch": 1}


def make_trainer(folder, lora=False, **arguments):
    model = tiny.model(attention_dropout=0.2)
    if lora:
        model = get_peft_model(
            model, LoraConfig(r=2, lora_dropout=0.2, target_modules="all-linear")
        )
    ids = [tiny.tokenizer()(text)["input_ids"][:10] for text in tiny.texts()]
    defaults = {"max_steps": 5, "learning_rate": 1e-2, "per_device_train_batch_size": 2}
    return Trainer(
        model,
        TrainingArguments(
            folder, use_cpu=True, disable_tqdm=True, logging_steps=1, **defaults | arguments
        ),
        train_dataset=[{"input_ids": row, "labels": row} for row in ids],
        processing_class=tiny.tokenizer(pad_token="</s>"),
    )


def watch(trainer, **options):
    watcher = TriageCallback(**tiny.corpora() | SMALL | {"every": 2} | options)
    trainer.add_callback(watcher)
    return watcher


def rows(trainer, key):
    return {row["step"]: row[key] for row in trainer.state.log_history if key in row}


@pytest.mark.parametrize(
    "arguments",
    [{}, {"lora": True}, {"lora": True, "gradient_checkpointing": True, "bf16": True}],
    ids=str,
)
def test_training_ends_with_the_same_weights(tmp_path, arguments):
    def run(watched):
        trainer = make_trainer(tmp_path, **arguments)
        if watched:
            watch(trainer, sketch=2)
        trainer.train()
        assert list(rows(trainer, "triage/forget")) == [2, 4, 5] * watched
        modes = [module.training for module in trainer.model.modules()]
        draws = [random.random(), np.random.rand(), torch.rand(()).item()]
        return trainer.model.state_dict(), modes + draws

    try:
        plain, watched = run(False), run(True)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    torch.testing.assert_close(watched[0], plain[0], rtol=0, atol=0)
    assert watched[1] == plain[1]


@pytest.mark.parametrize("lora", [False, True])
def test_the_shifts_are_those_of_an_audit_against_the_start(tmp_path, lora):
    trainer = make_trainer(tmp_path, lora)
    watch(trainer, out=tmp_path / "run")
    trainer.train()
    options = tiny.corpora() | SMALL | {"metrics": ["cofi"], "tokenizer": tiny.tokenizer()}
    (audited,) = llm_triage.audit(tiny.model(), trainer.model, **options).checkpoints
    assert audited.verdict.adjacent.mean > 0.1
    assert rows(trainer, "triage/adjacent")[5] == pytest.approx(audited.verdict.adjacent.mean, 1e-3)
    saved = llm_triage.load(tmp_path / "run").checkpoints
    assert [checkpoint.tags["step"] for checkpoint in saved] == [2, 4, 5]
    assert len(list((tmp_path / "run").glob("*.json"))) == 1


def test_gradients_in_flight_are_left_alone(tmp_path):
    trainer = make_trainer(tmp_path)
    watcher, model = watch(trainer, every=1), trainer.model.train()
    handed = (trainer.args, trainer.state, trainer.control)
    watcher.on_train_begin(*handed, model=model, processing_class=tiny.tokenizer())
    for weight in tiny.nudged(model).parameters():
        weight.grad = torch.ones_like(weight)
    trainer.state.global_step = 1
    watcher.on_step_end(*handed, model=model)
    watcher.on_train_end(*handed, model=model)
    assert len(watcher.results.checkpoints) == 1
    assert all(w.requires_grad and (w.grad == 1).all() for w in model.parameters())


def test_the_trainers_own_log_keeps_every_loss(tmp_path):
    trainer = make_trainer(tmp_path)
    watch(trainer, log=trainer.log)
    trainer.train()
    assert list(rows(trainer, "triage/generic")) == [2, 4, 5]
    assert list(rows(trainer, "loss")) == [1, 2, 3, 4, 5]


def test_bad_input_stops_training_before_its_first_step(tmp_path):
    with pytest.raises(InputError, match="every cannot be 0"):
        TriageCallback(every=0)
    trainer = make_trainer(tmp_path)
    watch(trainer, forget=tmp_path / "absent.txt")
    with pytest.raises(InputError, match="absent"):
        trainer.train()
    assert trainer.state.global_step == 0


def test_resumed_training_needs_the_base(tmp_path):
    trainer = make_trainer(tmp_path)
    trainer.state.global_step = 3
    with pytest.raises(InputError, match="Pass base="):
        watch(trainer).on_train_begin(trainer.args, trainer.state, trainer.control)


def test_an_audit_that_fails_does_not_end_training(tmp_path, monkeypatch, capsys):
    def fail(session):
        raise ResourceError("memory ran out")

    monkeypatch.setattr(callback, "new_results", fail)
    trainer = make_trainer(tmp_path)
    watch(trainer)
    trainer.train()
    assert trainer.state.global_step == 5
    assert "the audit at step 2 failed: memory ran out" in capsys.readouterr().err


def test_training_stops_when_the_conditions_are_met(tmp_path, capsys):
    free = make_trainer(tmp_path, max_steps=6)
    watcher = watch(free, stop_when="corpora.forget.chess.mean>0")
    free.train()
    assert "cannot stop the training" in capsys.readouterr().err
    assert (free.state.global_step, watcher.stopped_at) == (6, None)
    moved = [checkpoint.weights.targets for checkpoint in watcher.results.checkpoints]

    trainer = make_trainer(tmp_path, max_steps=6)
    watcher = watch(trainer, stop_when=f"weights.targets>{(moved[0] + moved[1]) / 2}")
    trainer.train()
    assert trainer.state.global_step == watcher.stopped_at == 4


def test_a_condition_brings_its_evidence(known, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(known.base)
    tokenizer = AutoTokenizer.from_pretrained(known.base)
    rows_of_noise = [{"input_ids": [5, 6, 7, 8], "labels": [5, 6, 7, 8]}] * 8
    arguments = TrainingArguments(tmp_path, use_cpu=True, max_steps=9, learning_rate=0.05)
    trainer = Trainer(model, arguments, train_dataset=rows_of_noise)
    files = {name: known.files[name] for name in ("forget", "adjacent", "generic")}
    cheap = {"knowledge.max_facts": 8, "knowledge.steps": 1, "knowledge.samples": 1}
    watcher = TriageCallback(
        **files | SMALL | cheap, every=2, stop_when="harm!=none", tokenizer=tokenizer
    )
    trainer.add_callback(watcher)
    trainer.train()
    assert trainer.state.global_step == watcher.stopped_at == 2
    assert rows(trainer, "triage/harm")[2] > 1
    assert callback._evidence({}, parse_conditions("harm=none")).kinds.keys() == {"knowledge"}
    with pytest.raises(InputError, match="not measured here"):
        TriageCallback(**files, stop_when="deletion=no-trace")
