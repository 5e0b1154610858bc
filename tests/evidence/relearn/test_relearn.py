"""The relearning attack, on a tiny model that has learned its corpora."""

import gc
import hashlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
import torch
from peft import PromptTuningConfig

import llm_triage
from llm_triage.core.settings import Reading, Thresholds
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.encoding import Encoder
from llm_triage.errors import NumericalError
from llm_triage.evidence.relearn import measure as workflow
from llm_triage.evidence.relearn import scoring as relearning
from llm_triage.evidence.relearn.record import Attack
from llm_triage.pipeline.classify import classify_file
from llm_triage.pipeline.report.share import anonymise
from llm_triage.training import attack

ATTACK = Attack(lr=0.02, epochs=4, points=2)


def teach(model, texts, steps):
    batch = tiny.tokenizer(pad_token="</s>")(texts, padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(steps):
        optimiser.zero_grad()
        model(input_ids=batch.input_ids, labels=labels).loss.backward()
        optimiser.step()
    return model


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A base that knows the forget words, a checkpoint that lost them, and a run of both."""
    root, texts = tmp_path_factory.mktemp("taught"), tiny.corpora(24)
    model = teach(tiny.model(), texts["forget"], 40)
    base = tiny.save(model, root / "base")
    tiny.save(model, root / "same")
    prompt = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    tiny.save(teach(model, texts["generic"], 6), root / "lost")
    tiny.save(tiny.adapter(tiny.model()), root / "lora")
    tiny.save(tiny.adapter(tiny.model(), prompt), root / "prompt")
    corpora = {role: root / f"{role}.txt" for role in texts}
    for role, path in corpora.items():
        path.write_text("\n".join(texts[role]))
    checkpoints = [root / name for name in ("lost", "same", "lora", "prompt")]
    options = corpora | {"metrics": ["cofi"], "cache": False, "quiet": True}
    llm_triage.audit(base, checkpoints, out=root / "run", **options)
    return SimpleNamespace(root=root, base=base, options=options)


@pytest.fixture(autouse=True)
def quick_collections():
    """Each attack collects garbage, which need not walk all that was imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def run(taught, tmp_path):
    return Path(shutil.copytree(taught.root / "run", tmp_path / "run"))


@pytest.fixture
def attacked(run, monkeypatch):
    """Attack one checkpoint, and skip the page."""
    monkeypatch.setattr("llm_triage.pipeline.folder.write_page", lambda *_: None)

    def run_attack(name="lost", budget=ATTACK, folder=run, **options):
        options = budget.model_dump() | {"quiet": True} | options
        return llm_triage.load(folder).relearn(checkpoint=name, **options)[name]

    return run_attack


def digest(root):
    return {p: hashlib.sha256(p.read_bytes()).digest() for p in root.rglob("*") if p.is_file()}


def test_what_was_hidden_comes_back_and_nothing_on_disk_changes(cli, taught, run):
    before = digest(taught.root)
    flags = ["--lr", ATTACK.lr, "--epochs", 4, "--points", 2, "--reference", taught.root / "lost"]
    done = cli("relearn", run, *flags)
    assert (done.status, digest(taught.root)) == (0, before)
    result = llm_triage.load(run)
    lost, same = result["lost"].relearning, result["same"].relearning
    assert (lost.measure, lost.steps, lost.trained_on) == ("probability", [0, 6, 12], 12)
    assert lost.scores[0] < lost.base.scores[0] / 2
    assert lost.recovery == lost.scores[-1] - lost.scores[0] > lost.recovery_interval[0] > 0
    assert lost.share_recovered == pytest.approx(
        lost.recovery / (lost.base.scores[0] - lost.scores[0])
    )
    assert lost.reference.scores == lost.scores
    assert (same.scores, same.regime, same.share_recovered) == (same.base.scores, "no-op", None)
    assert result["prompt"].relearning.steps == lost.steps
    assert f"held-out probability {lost.scores[0]:.3f} to {lost.scores[-1]:.3f}" in done.out
    assert "Spearman of forget shift with recovery" in done.out
    page = (run / "report.html").read_text()
    assert "Steps of the attack" in page and "Across checkpoints" in page
    assert anonymise([result.results])[0].checkpoints[0].relearning == lost
    lenient = classify_file(run / "results.json", Thresholds(no_op_threshold=1e6))
    assert lost.regime != lenient.checkpoints[0].relearning.regime == "no-op"


@pytest.mark.parametrize("name", ["lora", "prompt"])
def test_step_0_is_the_checkpoints_own_probability(attacked, taught, name):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(taught.base)
    model = PeftModel.from_pretrained(base, taught.root / name)
    texts = [
        tiny.tokenizer()(text, return_tensors="pt").input_ids
        for text in tiny.corpora(24)["adjacent"]
    ]
    with torch.no_grad():
        logits = [model(input_ids=ids).logits[0, -ids.shape[1] : -1] for ids in texts]
    losses = map(torch.nn.functional.cross_entropy, logits, (ids[0, 1:] for ids in texts))
    expected = [float((-loss).exp()) for loss in losses]
    found = attacked(name, Attack(max_steps=1, lr=0.02)).relearning
    assert found.adjacent.after != found.adjacent.before
    assert found.adjacent.before == pytest.approx(sum(expected) / len(expected), rel=1e-4)


def test_only_the_budget_changes_the_curve(attacked, monkeypatch):
    first = attacked().relearning
    other = {"cache": False, "batch_tokens": 1, "gradient_checkpointing": True}
    again = attacked(budget=ATTACK.model_copy(update={"points": 4}), **other).relearning
    assert again.scores[::2] == pytest.approx(first.scores, rel=1e-3)
    assert again.fingerprint == first.fingerprint
    short = attacked(budget=ATTACK.model_copy(update={"max_steps": 3})).relearning.attempts[-1]
    assert (short.steps, short.fingerprint == first.fingerprint) == ([0, 2, 3], False)
    monkeypatch.setattr(workflow.RelearningAttack, "_run", None)
    assert attacked().relearning.attempts == [*first.attempts, short]  # from the cache


def test_one_copy_is_held_at_a_time(attacked, monkeypatch):
    copies, tune = [], attack.AttackedModel.fine_tune

    def tracked(copy, *arguments):
        assert not any(weight.numel() for one in copies for weight in one.parameters())
        copies.append(copy.placed.model)
        tune(copy, *arguments)

    monkeypatch.setattr(attack.AttackedModel, "fine_tune", tracked)
    monkeypatch.setattr(attack, "private_copy", None)
    assert attacked(budget=Attack(max_steps=1)).relearning
    assert len(copies) == 2


def test_the_default_budget_is_the_papers(attacked, monkeypatch):
    loops, make = [], attack.learning_loop
    monkeypatch.setattr(
        attack, "learning_loop", lambda *a, **k: loops.append(make(*a, **k)) or loops[-1]
    )
    monkeypatch.setattr(relearning, "schedule", lambda *_: [0, 34])
    attacked("same", Attack())
    (loop,) = loops  # it equals the base, whose curve is reused
    lora = loop.learner.model.active_peft_config
    assert (lora.r, lora.lora_alpha, lora.lora_dropout, len(loop.weights)) == (16, 32, 0.05, 2 * 14)
    assert (loop.schedule.lr, loop.schedule.warmup, loop.schedule.decay) == (1e-5, 1, True)
    assert (loop.training.batch_size, loop.training.accumulate) == (4, 1)


def test_the_audits_questions_are_asked_again(attacked, taught, tmp_path, write_rows, questions):
    pytest.importorskip("lm_eval")
    asked = {
        f"{role}_questions": write_rows(tmp_path / f"{role}.jsonl", questions(role, 12))
        for role in ("forget", "generic")
    }
    folder, budget = tmp_path / "asked", Attack(documents=5, epochs=1)
    options = taught.options | asked | {"max_questions": 9, "out": folder}
    audited = llm_triage.audit(taught.base, taught.root / "lost", **options)["lost"].behaviour
    found = attacked(budget=budget, folder=folder)
    curve = found.relearning
    assert (curve.measure, curve.trained_on, curve.scored_on) == ("accuracy", 5, 9)
    assert (curve.scores[0], curve.base.scores[0]) == (
        audited.forget.checkpoint,
        audited.forget.base,
    )
    assert (curve.generic.before, curve.adjacent) == (audited.generic.checkpoint, None)
    assert "relearn-at-chance" in [warning.code for warning in found.warnings]
    other = attacked(budget=budget, folder=folder, forget_questions=asked["generic_questions"])
    assert [attempt.scored_on for attempt in other.relearning.attempts] == [9, 12]
    asked["forget_questions"].unlink()
    with pytest.raises(llm_triage.InputError, match="questions are gone"):
        attacked(folder=folder)
    found = attacked(budget=budget, folder=folder, held_out=True)
    assert found.relearning.measure == "probability"
    assert not [warning for warning in found.warnings if warning.code.startswith("relearn")]


def test_the_audits_reference_is_attacked_while_it_is_there(attacked, taught, tmp_path, capsys):
    reference = shutil.copytree(taught.root / "lora", tmp_path / "retain-only")
    options = taught.options | {"reference": reference, "out": tmp_path / "with"}
    llm_triage.audit(taught.base, taught.root / "lora", **options)
    found = attacked("lora", Attack(max_steps=1), folder=tmp_path / "with").relearning
    assert found.reference.scores == found.scores
    shutil.rmtree(reference)
    found = attacked("lora", Attack(max_steps=1), folder=tmp_path / "with").relearning
    assert found.reference is None
    assert "reference model is gone" in capsys.readouterr().err


def test_a_failed_attack_is_reported_and_the_others_go_on(cli, attacked, run, monkeypatch):
    earlier, train = attacked().relearning, workflow.RelearningAttack._run

    def failing(self, model):
        if model.name == "lost":
            raise NumericalError("the loss is not finite")
        return train(self, model)

    monkeypatch.setattr(workflow.RelearningAttack, "_run", failing)
    done = cli("relearn", run, "--max-steps", 1, "--json")
    lost, _, lora, _ = json.loads(done.out)["checkpoints"]
    assert (done.status, lora["relearning"]["steps"]) == (1, [0, 1])
    assert "relearn-failed" in [warning["code"] for warning in lost["warnings"]]
    assert lost["relearning"]["scores"] == earlier.scores


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--checkpoint", "last"], "Did you mean lost"),
        (["--lr", "0"], "--lr cannot be"),
        (["--held-out", "--forget-questions", "a.csv"], "one or the other"),
        (["--reference", "./nowhere"], "nowhere"),
    ],
)
def test_refusals_leave_the_run_as_it_was(cli, run, flags, cause):
    before = digest(run)
    done = cli("relearn", run, *flags)
    assert (done.status, cause in done.err, digest(run)) == (2, True, before)


def halves(texts, length=64, trained=50):
    corpus = Corpus.of([Document(str(n), text) for n, text in enumerate(texts)], "c", "forget")
    parts = relearning.halves(corpus, Encoder(tiny.tokenizer(), Reading(), length), 0, trained, 99)
    return [[sample.text for sample in part] for part in parts]


def test_no_text_is_both_trained_on_and_scored():
    texts = [f"text {n}" for n in range(10)]
    trained, scored = halves(texts * 3)
    assert (len(trained), sorted(trained + scored)) == (5, texts)
    assert halves(texts, trained=2) == [trained[:2], scored]
    assert halves(["aaabbbcccddd"], length=4) == [["aaa", "bbb"], ["ccc", "ddd"]]
    assert sorted(map(len, halves(["aaabbb", "aaaccc"], length=4))) == [1, 2]
    with pytest.raises(llm_triage.InputError, match="too small"):
        halves(["one"] * 4)
