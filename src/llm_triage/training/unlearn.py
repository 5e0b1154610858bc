"""Unlearning: a method, a model and two kinds of text in, a checkpoint out."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from llm_triage.core.progress import logger, quietly
from llm_triage.core.records import Tags
from llm_triage.core.settings import Reading, reject_unknown, take
from llm_triage.data.corpus import Corpus
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.data.facts import Fact, FactSet, facts_from_documents, read_facts
from llm_triage.errors import InputError
from llm_triage.training import run
from llm_triage.training.batches import MOST_STEPS, Feed, TopicFeeds, Topics, samples_of
from llm_triage.training.folder import RunFolder
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Loop, Objective, Row, seeded, workers
from llm_triage.training.methods.base import Method, Setup
from llm_triage.training.methods.choice import choose, describe
from llm_triage.training.methods.scaling import scale_defaults
from llm_triage.training.options import Training, TrainingRuntime, Tuning
from llm_triage.training.texts import (
    forget_length,
    in_every_wording,
    open_texts,
    reading_for,
    sampler,
)

FEW_STEPS = 10
MOST_FACTS = 20_000
OWN = "method/"
"""Marks the method's tensors in a saved state."""


def unlearn(
    method: str | type[Method] | Method,
    model: object,
    *,
    forget: object = None,
    facts: object = None,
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
        method: A name such as npo, rmu or overwrite (`llm-triage unlearn --help` lists them),
            or your own subclass of `Method`: itself, "MODULE:CLASS" or "FILE.py:CLASS".
        model: A folder, a hub id, or a loaded model, which is not changed.
        forget: Corpora, in any form that `audit` takes. Each is a topic.
        facts: A table of facts, as `audit` takes it: one more topic, with its answers scored.
        retain: Corpora. A topic takes the one with its own name, or else all of them.
        out: A new or empty folder.
        tokenizer: Needed with a loaded model.
        benchmark: wmdp, tofu, muse-books or muse-news, for whichever text is not given.
        data_dir: A local copy of the benchmark's files.
        options: Those of `llm-triage unlearn`, such as `steps=100, lr=2e-5, lora=False`.

    Example:
        llm_triage.unlearn("npo", "my-model", forget="f.txt", retain="r.txt", out="npo")
    """
    reject_unknown(options, Tuning, Training, Reading, TrainingRuntime)
    chosen = choose(method, take(Tuning, options))
    training = take(Training, {**chosen.training_defaults, **options})
    runtime, reading = take(TrainingRuntime, options), reading_for(benchmark, options)
    folder = RunFolder(out, describe(chosen) | training.model_dump() | reading.model_dump())
    table = None
    if facts is not None:
        table = read_facts(facts, seed=training.seed, encoding=reading.encoding, loading=runtime)
        run.warn_all(table.warnings)
    sides = forget, retain, chosen.needs_retain
    texts = open_texts(*sides, benchmark, data_dir, reading, runtime, needs_forget=not table)
    start = run.StartingModel(model, tokenizer, training, runtime)
    setup = checked_setup(chosen, start, *texts, reading, benchmark, table)
    contents = [[corpus.fingerprint for corpus in side] for side in texts]
    return train(chosen, start, setup, folder, contents + ([[table.fingerprint]] if table else []))


def train(
    method: Method, start: run.StartingModel, setup: Setup, folder: RunFolder, contents: object
) -> Path:
    """`contents` stands for all that the method may read, beyond the samples of its steps."""
    training, runtime = setup.training, setup.runtime
    if (steps := training.steps) is None:
        steps = setup.topics.steps(MOST_STEPS, training.accumulate)
    text = run.fingerprint(_read_ahead(setup, steps * training.accumulate), contents)
    if not start.has_work(folder, text, usual=type(method).attach is Method.attach):
        return folder.path

    with quietly(runtime.quiet), folder.claimed():
        if training.steps is None and steps < FEW_STEPS:
            logger.warning(
                f"one pass over the forget text is only {steps} step{'s' * (steps > 1)}, which "
                "will change little. Give --steps 100, say, to repeat the text"
            )
        started, learner, saved = time.monotonic(), start.learner(), folder.read_state()
        if saved:
            own = [key for key in saved[0] if key.startswith(OWN)]
            method.state = {key.removeprefix(OWN): saved[0].pop(key) for key in own}
            setup.warnings[:] = run.warnings_in(saved[1])
        else:
            prepare(method, learner, setup)
        attach(method, learner, setup)
        if not saved:
            begin(method, learner, setup)
        loop = Loop(learner, objective(method, setup), method.schedule(steps), training, runtime)
        if saved:
            loop.restore(*saved)
        trainer = run.ResumableLoop(
            folder,
            loop,
            _tags(_as_run(method), training),
            lambda to: method.save(learner, to),
            start.seen(s for topic in setup.topics if topic.retain for s in topic.retain.read),
            setup.warnings,
            {OWN + key: tensor for key, tensor in method.state.items()},
            method.after_step,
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
    table: FactSet | None = None,
) -> Setup:
    """What the method will see, once it has accepted it. Reads no weights."""
    reserved, training = getattr(method, "virtual_tokens", 0), start.training
    encoder = start.encoder(reading, reserved=reserved)
    sample = sampler(encoder, reading)
    texts = [
        (c.name, samples_of([c], start.encoder(reading, forget_length(benchmark, c), reserved)))
        for c in forget
    ]
    if table:
        texts.append(("facts", map(sample, in_every_wording(table))))

    def facts() -> Sequence[Fact]:
        found = facts_from_documents(forget, limit=MOST_FACTS, seed=training.seed) if forget else ()
        if not (table or found):
            message = "the forget text has no names, numbers or rare words. Give --facts"
            raise InputError(message, option="facts")
        return [*(table or ()), *found]

    topics = make_topics(texts, retain, encoder, training.batch_size)
    setup = Setup(topics, encoder, training, start.runtime, facts, sample)
    if method.scaled_defaults:
        scale_defaults(method, start.shape)
    method.check(Learner(start.shape, start.tokenizer), setup)
    return setup


def make_topics(
    forget: Sequence[tuple[str, Iterable[Sample]]],
    retain: Sequence[Corpus],
    encoder: Encoder,
    batch_size: int,
) -> Topics:
    topics = []
    for index, (name, samples) in enumerate(forget):
        kept = [other for other in retain if other.name == name] or retain
        keep = Feed(samples_of(kept, encoder), index) if kept else None
        topics.append(TopicFeeds(name, Feed(samples, index), keep))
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


def begin(method: Method, learner: Learner, setup: Setup) -> None:
    with seeded(setup.training.seed, "begin"), torch.enable_grad():
        method.begin(learner, setup)
    for weight in learner.trainable().values() if workers() else ():
        torch.distributed.broadcast(weight.data, 0)


def objective(method: Method, setup: Setup) -> Objective:
    return lambda learner, turn: method.terms(learner, setup, turn)


def _read_ahead(setup: Setup, turns: int) -> list[Sample]:
    """Tokenise what the steps will read."""
    count = (turns // len(setup.topics) + 1) * setup.topics.batch_size
    forget = [s for topic in setup.topics for s in topic.forget.head(count)]
    retain = [s for topic in setup.topics if topic.retain for s in topic.retain.head(count)]
    kept = {sample.ids for sample in retain}
    if both := [sample.document for sample in forget if sample.ids in kept]:
        message = f"{len(both)} forget samples are also retain text, so the two terms pull apart"
        setup.warn("text-in-both", message, *both[:20])
    return forget + retain


def _as_run(method: Method) -> dict[str, Any]:
    """With the values that --scaled-defaults chose. A steering size by norm is no one number."""
    unused = ("steering", "norm_scale") if getattr(method, "steers_by_norm", False) else ()
    return {name: value for name, value in describe(method).items() if name not in unused}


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
    if log and not any(row.get("forget", 1) for row in log):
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
