"""A run that cannot do what it claims says so, and nothing of the user's is overwritten."""

import json

import pytest
import tiny
import torch
from filelock import FileLock

import llm_triage
from llm_triage.errors import InputError, NumericalError
from llm_triage.training.loop import Loop


@pytest.mark.parametrize(
    ("name", "options", "says"),
    [
        ("nop", {}, "Did you mean npo"),
        (42, {}, "subclass of llm_triage.Method"),
        (llm_triage.Method, {}, "Define forget_loss"),
        ("gd", {"step": 3}, "Did you mean steps"),
        ("gd", {"lr": -1}, "--lr cannot be -1"),
        ("gd", {"retain": None}, "Give --retain"),
        ("gd", {"forget": None}, "Give --forget"),
        ("gd", {"targets": "nothing"}, "selects no matrix"),
        ("gd", {"data_dir": "."}, "goes with --benchmark"),
        ("rmu", {"layer": 2}, "between 0 and 1"),
        ("rmu", {"layer": None}, "--layer 7 is past"),
        ("npo", {"noise": 0.1, "layer": None}, "--layer 7 is past"),
        *((name, {"noise": 0.1}, "no noise") for name in ("atu", "obliviate", "spul", "loku")),
        ("ga", {"noise": 0.1, "alpha": 0}, "noise acts on"),
        ("rmu", {"noise": 0.1, "alpha": 0}, "noise acts on"),
        ("gd", {"noise": 0.1, "retain_term": "ce"}, "noise acts on"),
        ("atu", {"concept": None}, "--concept"),
        ("atu", {"concept": ["one thing here", "and another one"]}, "give 1, not 2"),
        ("obliviate", {"phrase": None}, "--phrase"),
        ("obliviate", {"phrase": "</s>"}, "only special tokens"),
        ("dpo", {"refusal": " "}, "--refusal"),
        ("spul", {"lora": False}, "Drop --no-lora"),
        ("spul", {"virtual_tokens": 127}, "fills the model's context"),
        ("loku", {"lora": False}, "--no-fila"),
        ("loku", {"rank": 17}, "--rank 16 or less"),
    ],
    ids=str,
)
def test_bad_input_is_refused_before_anything_is_written(train, tmp_path, name, options, says):
    with pytest.raises(InputError, match=says):
        train(name, **options)
    assert not (tmp_path / "out").exists()


def test_an_option_that_the_method_does_not_use_is_named(train, read, capsys):
    assert "tau" not in read(train("gd", tau=0.1, steps=0)).record["settings"]
    assert "gd does not use --tau" in capsys.readouterr().err


def codes(run):
    return [warning["code"] for warning in run.record["warnings"]]


def test_a_forget_term_that_stays_zero_is_reported_each_time(train, read, capsys):
    assert codes(read(train("atu", "fires"))) == []
    for _ in range(2):
        assert codes(read(train("atu", tau=1))) == ["forget-term-zero"]
        assert "nothing was unlearned" in capsys.readouterr().err


def test_obliviate_says_when_it_would_promote_the_phrases(train, read, tmp_path):
    for shift, expected in ((-50, ["phrases-promoted"]), (50, [])):
        model = tiny.model("phi")
        model.lm_head.bias.data += shift
        base = tiny.save(model, tmp_path / f"base{shift}")
        assert codes(read(train("obliviate", str(shift), base, steps=0))) == expected


def test_text_on_both_sides_is_reported(train, read, files):
    assert codes(read(train(retain=files.corpora["forget"]))) == ["text-in-both"]


def test_a_loss_without_a_gradient_is_reported(train, read):
    class Flat(llm_triage.Method):
        def forget_loss(self, learner, batch):
            return 1 + 0 * learner.cross_entropy(batch)

    assert codes(read(train(Flat, alpha=0))) == ["no-gradient"]


def test_no_trainable_weight(train):
    class Idle(llm_triage.Method):
        def attach(self, learner, setup):
            pass

        def forget_loss(self, learner, batch):
            return learner.cross_entropy(batch)

    with pytest.raises(InputError, match="no weight is trainable"):
        train(Idle)
    with pytest.raises(InputError, match="depends on no trainable weight"):
        train("rmu", targets="layers.1")


def test_a_loss_that_is_not_finite_leaves_no_checkpoint_and_frees_the_folder(train, tmp_path):
    with pytest.raises(NumericalError, match=r"not finite at step [2-9]"):
        train("ga", lr=1e30, steps=9, resume_every=0)
    assert not list((tmp_path / "out").glob("*.safetensors"))
    assert (train("ga") / "adapter_model.safetensors").exists()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_finished_run_is_not_repeated_unless_its_weights_are_gone(train, monkeypatch):
    folder = train()
    before = contents(folder)
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "run", None)
        assert train(gradient_checkpointing=True, lr=1e-5) == folder
    assert contents(folder) == before
    (folder / "adapter_model.safetensors").unlink()
    assert contents(train()) == before


def test_another_run_is_never_overwritten(train, files):
    before = contents(folder := train(save_every=1))
    for change, says in [
        ({"lr": 1e-3}, r"other settings \(--lr\)"),
        ({"method": "npo"}, r"other settings \(method\)"),
        ({"forget": tiny.texts(seed=1)}, "text was different"),
        ({"tokenizer": tiny.tokenizer(bos=False)}, "text was different"),
        ({"model": files.full}, "model was different"),
        ({"out": "out/step-1"}, "a step of another run"),
    ]:
        with pytest.raises(InputError, match=says):
            train(save_every=1, **change)
    assert contents(folder) == before


def test_an_edited_method_is_another_run(train):
    def version(factor):
        class Mine(llm_triage.Method):
            def forget_loss(self, learner, batch):
                return factor * learner.cross_entropy(batch)

        return Mine

    assert train(version(-1)) == train(version(-1))
    with pytest.raises(InputError, match=r"other settings \(code\)"):
        train(version(-2))


@pytest.mark.parametrize("name", ["notes.txt", "llm_triage.json"])
def test_a_folder_of_the_users_is_never_written_to(train, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text(json.dumps({"tags": {}}))
    with pytest.raises(InputError, match="no training run wrote"):
        train()
    with pytest.raises(InputError, match="is a file"):
        train(out=f"out/{name}")
    assert [path.name for path in (tmp_path / "out").iterdir()] == [name]


def test_two_runs_cannot_share_a_folder(train, tmp_path):
    with FileLock(tmp_path / "out" / ".lock"), pytest.raises(InputError, match="another run"):
        train()


def test_a_damaged_state_is_named(train, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Loop, "_step", lambda loop, step: 1 / 0)
        train(resume_every=0)
    (tmp_path / "out" / ".resume").write_bytes(b"broken")
    with pytest.raises(InputError, match="state is damaged"):
        train()


def test_running_out_of_memory_names_the_cure(train, monkeypatch):
    def fail(loop, step):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Loop, "_step", fail)
    with pytest.raises(llm_triage.TriageError, match="--gradient-checkpointing"):
        train()
