"""The loop: its order of batches, and all that must not change its result."""

import subprocess
import sys

import pytest
import tiny
import torch

from llm_triage.data.encoding import Sample
from llm_triage.inference.hooks import checkpointed
from llm_triage.training.batches import Feed, TopicFeeds, Topics
from llm_triage.training.loop import Loop
from llm_triage.training.methods import METHODS


def same(one, other):
    torch.testing.assert_close(one.weights, other.weights, rtol=0, atol=0)
    assert one.log == other.log


def feed(label, count, topic=0):
    return Feed((Sample((0, 1), (False, True), "", f"{label}{i}") for i in range(count)), topic)


def test_topics_take_turns_and_retain_text_wraps_round():
    topics = Topics(
        [
            TopicFeeds("a", feed("a", 5), feed("r", 3)),
            TopicFeeds("b", feed("b", 9, 1), feed("s", 9, 1)),
        ],
        2,
    )
    assert [topics.steps(), topics.steps(4), topics.steps(accumulate=4)] == [6, 4, 2]
    forget = [" ".join(topics.forget(turn).texts) for turn in range(7)]
    assert forget == ["a0 a1", "b0 b1", "a2 a3", "b2 b3", "a4", "b4 b5", "a0 a1"]
    assert [topics.retain(turn).texts for turn in (2, 4)] == [("r2",), ("r0", "r1")]
    assert [topics.forget(turn).topic for turn in range(3)] == [0, 1, 0]


def test_a_huge_corpus_is_read_only_as_far_as_needed():
    assert Topics([TopicFeeds("a", feed("a", 10**12), None)], 4).steps() == 500


def test_only_answers_are_scored_when_asked(train, read):
    rows = [{"question": "Who is zorb?", "answer": "A quill."}]
    run = read(train("ga", forget=rows, retain=None, score="answer", steps=1))
    ids = tiny.tokenizer()(
        "Question: Who is zorb?\nAnswer: A quill.", return_tensors="pt"
    ).input_ids
    labels = ids.clone()
    labels[0, : -len("A quill.")] = -100
    assert run.log[0]["forget"] == pytest.approx(-tiny.model()(ids, labels=labels).loss.item())


def test_the_models_own_dropout_is_off_and_the_loras_on(train, read, tmp_path):
    base = tiny.save(tiny.model("gpt2", resid_pdrop=0.5), tmp_path / "base")
    dropped, kept = (read(train(out=str(p), model=base, lora_dropout=p)) for p in (0.5, 0))
    assert dropped.log[0]["retain"] == 0
    assert dropped.log[0]["gradient_norm"] != kept.log[0]["gradient_norm"]


def test_the_seed_decides_the_checkpoint(train, read):
    first = read(train("dpo", "first", noise=0.01))
    torch.manual_seed(7)
    same(first, read(train("dpo", "again", noise=0.01)))
    assert read(train("dpo", "other", noise=0.01, seed=1)).log != first.log


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dpo", {"noise": 0.01, "accumulate": 2}),
        ("adaptive-rmu", {}),
        ("atu", {}),
        ("spul", {}),
        ("loku", {}),
        ("pdu", {"epsilon": 1}),
        ("fisher-noise", {"shrink": 0.5}),
        ("npo", {"lora": False}),
        ("gd", {"dtype": "float16"}),
    ],
    ids=str,
)
def test_a_stopped_run_resumes_to_the_same_checkpoint(train, read, monkeypatch, name, options):
    options = options | {"steps": 4, "lr": 1e-2}
    whole, own, taken = read(train(name, "whole", **options)), Loop._step, []

    def stop_once(loop, step):
        row = own(loop, step)
        if loop.schedule.steps == 4:  # not spul's first phase
            taken.append(step)
            if taken == [0, 1, 2]:
                raise KeyboardInterrupt
        return row

    monkeypatch.setattr(Loop, "_step", stop_once)
    with pytest.raises(KeyboardInterrupt):
        train(name, resume_every=0, **options)
    monkeypatch.setattr(METHODS[name], "prepare", None)  # it must not be needed again
    folder = train(name, **options)
    assert taken == [0, 1, 2, 2, 3]
    same(read(folder), whole)
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize("name", ["npo", "rmu", "loku", "spul"])
def test_gradient_checkpointing_changes_nothing(train, read, name):
    same(read(train(name, "on", gradient_checkpointing=True)), read(train(name, "off")))


def test_gradient_checkpointing_recomputes(ready):
    case, calls = ready("ga"), []
    case.learner.base.model.layers[0].self_attn.register_forward_hook(lambda *_: calls.append(1))
    for enabled in (True, False):
        with checkpointed(case.learner.base, enabled):
            case.forget().backward()
    assert len(calls) == 2 + 1


def test_accumulated_batches_are_averaged(train, read):
    texts = [text[:8].ljust(8, "x") + " y" for text in tiny.texts()]  # equal in length
    given = {"forget": texts, "retain": None, "lora_dropout": 0, "lr": 1e-3, "dtype": "float64"}
    parts = read(train("ga", "parts", batch_size=2, accumulate=2, **given))
    whole = read(train("ga", "whole", batch_size=4, **given))
    torch.testing.assert_close(parts.weights, whole.weights)
    assert parts.log == [pytest.approx(row) for row in whole.log]


@pytest.mark.parametrize("lora", [True, False])
def test_mixed_precision_keeps_trained_weights_in_float32(train, read, lora):
    narrow, wide = (read(train(out=d, dtype=d, lora=lora)) for d in ("bfloat16", "float32"))
    assert {weight.dtype for weight in narrow.weights.values()} == {torch.float32}
    assert narrow.log[0]["loss"] != wide.log[0]["loss"]
    assert narrow.log[0]["loss"] == pytest.approx(wide.log[0]["loss"], rel=0.01)


def test_two_workers_train_as_one_does(train, read, files, tmp_path):
    texts = ["--forget", files.corpora["forget"], "--retain", files.corpora["adjacent"]]
    options = ["--accumulate", "2", "--rank", "2", "--noise", "0.01", "--layer", "0"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    command = [
        "-m",
        "llm_triage",
        "unlearn",
        "rsv",
        files.base,
        "--device",
        "cpu",
        *texts,
        *options,
    ]
    subprocess.run([*launch, *local, *command, "--out", tmp_path / "two"], check=True, timeout=300)
    one, two = read(train("rsv", accumulate=2, noise=0.01, device="cpu")), read(tmp_path / "two")
    torch.testing.assert_close(two.weights, one.weights, rtol=0, atol=1e-6)
    assert two.log == [pytest.approx(row, rel=1e-4) for row in one.log]
