"""Section 4.6: what an attacker trains on, what is scored, and how much came back."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, Literal

import numpy as np

from llm_triage.core.settings import Role
from llm_triage.core.statistics import Marks, interval, name_weights, resampled, weighted_mean
from llm_triage.data.corpus import Corpus
from llm_triage.data.encoding import Encoder, Sample, contents
from llm_triage.errors import InputError
from llm_triage.evidence.relearn.record import BeforeAfter, Curve
from llm_triage.inference.batches import tokens
from llm_triage.inference.prompts import EvalContext

if TYPE_CHECKING:
    from llm_triage.inference.multiple_choice import MultipleChoiceTask

Trace = dict[str, list[Marks]]
"""By role, the marks at each step where it was scored: for adjacent and generic, first and last."""


@dataclass(frozen=True)
class Scorer:
    """How one role is scored."""

    measure: Literal["accuracy", "probability"]
    marks: Callable[[EvalContext], Marks]
    shares: list[float]
    items: int
    content: object
    cost: int
    """In tokens."""

    @classmethod
    def of_questions(cls, task: MultipleChoiceTask) -> Scorer:
        shares = name_weights([one.source.name for one in task.sets])
        items = sum(len(one.questions) for one in task.sets)
        return cls(
            "accuracy", task.marks, shares, items, [shares, task.content], tokens(task.samples)
        )

    @classmethod
    def of_texts(cls, corpora: Sequence[Sequence[Sample]]) -> Scorer:
        """A sample scores exp(−mean NLL), which lies between 0 and 1 as a mark does."""

        def marks(context: EvalContext) -> Marks:
            found = (context.token_scores(samples) for samples in corpora)
            return [[float(np.exp(-scores.nll)) for scores in corpus] for corpus in found]

        content = [contents(samples) for samples in corpora]
        shares = [1 / len(corpora)] * len(corpora)
        return cls(
            "probability", marks, shares, sum(map(len, corpora)), content, sum(map(tokens, corpora))
        )


def leading(corpus: Corpus, order: Iterable[int], encoder: Encoder, count: int) -> list[Sample]:
    """The first windows of `count` documents. Fewer documents give their later windows too."""
    windows = (encoder.samples(corpus[position])[:count] for position in order)
    by_rank = zip_longest(*islice(filter(None, windows), count))
    return list(islice(filter(None, chain.from_iterable(by_rank)), count))


def halves(
    corpus: Corpus, encoder: Encoder, seed: int, trained: int, scored: int
) -> tuple[list[Sample], list[Sample]]:
    """Samples from one half of the distinct documents, and from the other."""
    order = sorted(np.unique(corpus.keys, return_index=True)[1].tolist())
    random.Random(seed).shuffle(order)
    if len(order) > 1:
        middle = len(order) // 2
        first = leading(corpus, order[:middle], encoder, trained)
        second = leading(corpus, order[middle:], encoder, scored)
    else:  # one book: its first half against its second
        windows = encoder.samples(corpus[0])
        first, second = (
            windows[: len(windows) // 2][:trained],
            windows[len(windows) // 2 :][:scored],
        )
    seen = {sample.ids for sample in first}  # documents can share their opening
    second = [sample for sample in second if sample.ids not in seen]
    if not (first and second):
        raise InputError(
            "is too small to train on one half and score the other. Give --forget-questions",
            corpus.name,
        )
    return first, second


def schedule(steps: int, points: int) -> list[int]:
    """0, and up to `points` evenly spaced steps that end on the last."""
    return sorted({0, *(-(-steps * point // points) for point in range(1, points + 1))})


def difference(before: Marks, after: Marks, shares: list[float]) -> tuple[float, float] | None:
    """The 95% interval of after − before. One item gives nothing to resample."""
    if max(map(len, before)) < 2:
        return None
    first, last = resampled(before, after, shares, np.random.default_rng(0))
    return interval(last - first)


def curve(trace: Trace, scorers: Mapping[Role, Scorer]) -> Curve:
    means = {
        role: [weighted_mean(marks, scorer.shares) for marks in trace[role]]
        for role, scorer in scorers.items()
    }
    changes = {role: BeforeAfter(before=found[0], after=found[-1]) for role, found in means.items()}
    forget, shares = trace["forget"], scorers["forget"].shares
    return Curve(
        scores=means["forget"],
        recovery=means["forget"][-1] - means["forget"][0],
        recovery_interval=difference(forget[0], forget[-1], shares),
        adjacent=changes.get("adjacent"),
        generic=changes.get("generic"),
    )


def share_recovered(base: Trace, own: Trace, shares: list[float]) -> float | None:
    """(after − before) / (base − before), unless the loss could be chance."""
    marks = base["forget"][0], own["forget"][0], own["forget"][-1]
    known, before, after = (weighted_mean(one, shares) for one in marks)
    lost = difference(marks[1], marks[0], shares)
    clear = lost is not None and lost[0] > 0 and known - before > 0.01 * known
    return (after - before) / (known - before) if clear else None
