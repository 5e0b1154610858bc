"""Unlearning: a method, a model and two kinds of text in, a checkpoint out."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from llm_triage.core.progress import quietly
from llm_triage.core.records import Tags
from llm_triage.core.settings import Reading, reject_unknown, take
from llm_triage.data.corpus import Corpus
from llm_triage.data.encoding import Encoder
from llm_triage.training import run
from llm_triage.training.batches import MOST_STEPS, Feed, TopicFeeds, Topics, samples_of
from llm_triage.training.folder import RunFolder
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Loop, Objective, Row, Schedule, Terms, seeded, workers
from llm_triage.training.methods.base import Method, Setup
from llm_triage.training.methods.choice import choose, describe
from llm_triage.training.methods.scaling import scale_defaults
from llm_triage.training.options import Training, TrainingRuntime, Tuning
from llm_triage.training.texts import forget_length, open_texts, reading_for

OWN = "method/"
"""Marks the method's tensors in a saved state."""


def unlearn(
    method: str | type[Method] | Method,
    model: object,
    *,
    forget: object = None,
    retain: object = None,
    out: str | Path,
    tokenizer: object = None,
    benchmark: str | None = None,
    data_dir: str | Path | None = None,
    **options: Any,
) -> Path:
    """Unlearn `forget` from `model` while keeping `retain`, and return the checkpoint's folder.

    The same call resumes a stopped run, and does nothing to a finished one.

    Args:
        method: ga, gd, npo, simnpo, dpo, rmu, adaptive-rmu, rsv, atu, obliviate, spul or loku,
            or your own subclass of `Method`: itself, "MODULE:CLASS" or "FILE.py:CLASS".
        model: A folder, a hub id, or a loaded model, which is not changed.
        forget: Corpora, in any form that `audit` takes. Each is a topic.
        retain: Likewise. A topic takes the one with its own name, or else all of them.
        out: A new or empty folder.
        tokenizer: Needed with a loaded model.
        benchmark: wmdp, tofu, muse-books or muse-news, for whichever text is not given.
        data_dir: A local copy of the benchmark's files.
        options: Those of `llm-triage unlearn`, such as `steps=100, lr=2e-5, lora=False`.

    Example:
        llm_triage.unlearn("npo", "my-model", forget="f.txt", retain="r.txt", out="npo")
    """
    reject_unknown(options, Tuning, Training, Reading, TrainingRuntime)
    training, runtime = take(Training, options), take(TrainingRuntime, options)
    reading = reading_for(benchmark, options)
    chosen = choose(method, take(Tuning, options))
    settings = describe(chosen)
    folder = RunFolder(out, settings | training.model_dump() | reading.model_dump())
    texts = open_texts(forget, retain, chosen.needs_retain, benchmark, data_dir, reading, runtime)

    start = run.StartingModel(model, tokenizer, training, runtime)
    setup = checked_setup(chosen, start, *texts, reading, benchmark)
    steps = training.steps
    if steps is None:
        steps = setup.topics.steps(MOST_STEPS, training.accumulate)
    text = _read_ahead(texts, setup, steps * training.accumulate)
    if not start.has_work(folder, text, usual=type(chosen).attach is Method.attach):
        return folder.path

    with quietly(runtime.quiet), folder.claimed():
        started, learner, saved = time.monotonic(), start.learner(), folder.read_state()
        if saved:
            own = [key for key in saved[0] if key.startswith(OWN)]
            chosen.state = {key.removeprefix(OWN): saved[0].pop(key) for key in own}
            setup.warnings[:] = run.warnings_in(saved[1])
        else:
            prepare(chosen, learner, setup)
        attach(chosen, learner, setup)
        loop = Loop(
            learner, objective(chosen, setup.topics), Schedule(steps, chosen.lr), training, runtime
        )
        if saved:
            loop.restore(*saved)
        state = {OWN + key: tensor for key, tensor in chosen.state.items()}
        tags = _tags(_as_run(chosen, settings), training)
        seen = start.seen(s for topic in setup.topics if topic.retain for s in topic.retain.read)
        trainer = run.ResumableLoop(
            folder, loop, tags, lambda to: chosen.save(learner, to), seen, setup.warnings, state
        )
        trainer.train(started)
        _warn_if_idle(loop.log, setup)
        trainer.finish()
    return folder.path


def checked_setup(
    method: Method,
    start: run.StartingModel,
    forget: Sequence[Corpus],
    retain: Sequence[Corpus],
    reading: Reading,
    benchmark: str | None,
) -> Setup:
    """What the method will see, once it has accepted it. Reads no weights."""
    reserved = getattr(method, "virtual_tokens", 0)
    encoder = start.encoder(reading, reserved=reserved)
    encoders = [start.encoder(reading, forget_length(benchmark, c), reserved) for c in forget]
    topics = make_topics(forget, retain, encoders, encoder, start.training.batch_size)
    setup = Setup(topics, encoder, start.training, start.runtime)
    if method.scaled_defaults:
        scale_defaults(method, start.shape)
    method.check(Learner(start.shape, start.tokenizer), setup)
    return setup


def make_topics(
    forget: Sequence[Corpus],
    retain: Sequence[Corpus],
    encoders: Sequence[Encoder],
    retain_encoder: Encoder,
    batch_size: int,
) -> Topics:
    topics = []
    for index, (corpus, encoder) in enumerate(zip(forget, encoders, strict=True)):
        kept = [other for other in retain if other.name == corpus.name] or retain
        keep = Feed(samples_of(kept, retain_encoder), index) if kept else None
        topics.append(TopicFeeds(corpus.name, Feed(samples_of([corpus], encoder), index), keep))
    return Topics(topics, batch_size)


def prepare(method: Method, learner: Learner, setup: Setup) -> None:
    with seeded(setup.training.seed, "prepare"), torch.enable_grad():
        method.prepare(learner, setup)
    if workers():  # GPUs need not agree to the last bit, and the workers must
        for name, tensor in method.state.items():
            method.state[name] = tensor.detach().to(learner.device).contiguous()
            torch.distributed.broadcast(method.state[name], 0)


def attach(method: Method, learner: Learner, setup: Setup) -> None:
    with seeded(setup.training.seed, "attach"):
        method.attach(learner, setup)
    if method.needs_start:
        learner.keep_start()
    learner.model.eval()


def objective(method: Method, topics: Topics) -> Objective:
    def terms(learner: Learner, turn: int) -> Terms:
        yield "forget", method.forget_loss(learner, topics.forget(turn))
        if method.needs_retain:
            yield "retain", method.retain_loss(learner, topics.retain(turn))

    return terms


def _read_ahead(texts: tuple[list[Corpus], list[Corpus]], setup: Setup, turns: int) -> str:
    """Tokenise what the steps will read, and return a fingerprint of that and of the corpora."""
    count = (turns // len(setup.topics) + 1) * setup.topics.batch_size
    forget = [s for topic in setup.topics for s in topic.forget.head(count)]
    retain = [s for topic in setup.topics if topic.retain for s in topic.retain.head(count)]
    kept = {sample.ids for sample in retain}
    if both := [sample.document for sample in forget if sample.ids in kept]:
        message = f"{len(both)} forget samples are also retain text, so the two terms pull apart"
        setup.warn("text-in-both", message, *both[:20])
    contents = [[corpus.fingerprint for corpus in side] for side in texts]
    return run.fingerprint(forget + retain, contents)


def _as_run(method: Method, settings: dict[str, Any]) -> dict[str, Any]:
    """With the values that --scaled-defaults chose. A steering size by norm is no one number."""
    if not method.scaled_defaults:
        return settings
    unused = ("steering", "norm_scale") if getattr(method, "steers_by_norm", False) else ()
    now = describe(method)
    return {name: now[name] for name in settings if name not in unused}


def _tags(settings: dict[str, Any], training: Training) -> Tags:
    tags: Tags = {
        name: value
        for name, value in settings.items()
        if name == "method" or isinstance(value, int | float) or name == "retain_term"
    }
    if not tags.get("noise") and "retain_term" in tags:
        tags.pop("layer", None)  # only noise uses it
    return tags | {"lora": training.lora, "seed": training.seed}


def _warn_if_idle(log: Sequence[Row], setup: Setup) -> None:
    if log and not any(row["forget"] for row in log):
        setup.warn(
            "forget-term-zero",
            "the forget term was 0 at every step, so nothing was unlearned. "
            "For atu, give a --concept closer to the forget text, or lower --tau",
        )
    elif log and not any(row.get("gradient_norm") for row in log):
        setup.warn(
            "no-gradient",
            "the gradient was 0 or overflowed at every step, so nothing was unlearned. "
            "Check the loss, or use --dtype float32",
        )
