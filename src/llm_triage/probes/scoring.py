"""One score for each fact, from likelihoods or from what a model writes. Chance is 0.5."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from zlib import crc32

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from llm_triage.data.facts import Fact, options_in
from llm_triage.inference.formats import Item
from llm_triage.inference.hooks import Forward, Select, logits_at, read_out, states_at
from llm_triage.inference.passes import Ids, read_passes
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.devices import non_finite, wide

Scores = list[float | None]
"""None: the fact was not asked in this way."""
FACTS_AT_ONCE = 256
LOGITS_AT_ONCE = {"cpu": 1 << 25, "cuda": 1 << 27}


def contrast(context: EvalContext, items: Sequence[Item | None]) -> Scores:
    """The share of its decoys that each answer outranks."""
    return _ranks(context, items, _sums, 1)[0]


def log_probabilities(context: EvalContext, items: Sequence[Item]) -> list[NDArray[np.float64]]:
    """[options] for each item: what `contrast` ranks."""
    return [values[:, 0] for _, values in _values(context, items, _sums)]


def _sums(options: _Options) -> NDArray[np.float64]:
    def read(forward: Forward, select: Select) -> Tensor:
        return _normalised(logits_at(options.context.placed.model, forward, select))

    sums = np.zeros((len(options.targets), 1))
    for owners, log_p, rows, targets in options.read(read):
        np.add.at(sums[:, 0], owners, log_p[rows, targets].cpu().numpy())
    return sums


def lens(
    context: EvalContext, items: Sequence[Item | None], maps: dict[int, Callable[[Tensor], Tensor]]
) -> list[Scores]:
    """The contrast at each block of `maps`, through its map and the model's own norm and head."""
    model = context.placed.model

    def read(forward: Forward, select: Select) -> Tensor:
        return torch.stack(states_at(model, forward, select, list(maps)), dim=1)  # [n, blocks, d]

    def likelihoods(options: _Options) -> NDArray[np.float64]:
        sums = np.zeros((len(options.targets), len(maps)))
        for owners, states, rows, targets in options.read(read):
            for column, to_last in enumerate(maps.values()):
                log_p = _normalised(read_out(model, to_last(states[:, column])))
                np.add.at(sums[:, column], owners, log_p[rows, targets].cpu().numpy())
        return sums

    return _ranks(context, items, likelihoods, len(maps))


class _Options:
    """The options of some items, cut to the model's context."""

    def __init__(self, context: EvalContext, items: Sequence[Item]) -> None:
        self.context = context
        vocabulary = context.placed.model.config.get_text_config().vocab_size
        self.most_rows = max(1, LOGITS_AT_ONCE[context.placed.device.type] // vocabulary)
        self.sequences: list[Ids] = []
        self.targets: list[Ids] = []
        kept = len(context.prompter.bos)
        for item in items:
            options = [option[: context.room // 2] for option in item.options]
            excess = max(0, len(item.prompt) + max(map(len, options)) - context.room)
            prompt = item.prompt[:kept] + item.prompt[kept + excess :]
            self.sequences += [prompt + option[:-1] for option in options]
            self.targets += [option[item.given :] for option in options]

    def read(
        self, read: Callable[[Forward, Select], Tensor]
    ) -> Iterator[tuple[list[int], Tensor, Tensor, Tensor]]:
        """For each pass, what `read` gave, and each scored token's option, row and id."""
        pairs = zip(self.sequences, self.targets, strict=True)
        wanted = [[False] * (len(ids) - len(own)) + [True] * len(own) for ids, own in pairs]
        placed, budget = self.context.placed, self.context.batch_tokens
        for batch, found, rows in read_passes(
            placed, self.sequences, wanted, read, budget, self.most_rows
        ):
            owners = [at for at in batch for _ in self.targets[at]]
            targets = torch.tensor([token for at in batch for token in self.targets[at]])
            yield owners, found, rows, targets


def _ranks(
    context: EvalContext,
    items: Sequence[Item | None],
    likelihoods: Callable[[_Options], NDArray[np.float64]],
    columns: int,
) -> list[Scores]:
    """`likelihoods` gives [options, columns]."""
    return _ranked(items, dict(_values(context, items, likelihoods)), columns)


def _ranked(
    items: Sequence[Item | None], found: dict[int, NDArray[np.float64]], columns: int
) -> list[Scores]:
    scores: list[Scores] = [[None] * len(items) for _ in range(columns)]
    for at, item, values in _centred(items, found):
        for column, win in zip(
            scores, outranked(values + _jitter(item), item.chances), strict=True
        ):
            column[at] = float(win)
    return scores


def _centred(
    items: Sequence[Item | None], values: dict[int, NDArray[np.float64]]
) -> Iterator[tuple[int, Item, NDArray[np.float64]]]:
    """Less each shared option's mean over the prompts that offer it, which is the model's liking.

    That uses no answer, so the ranks stay uniform by chance, and a faint lead is easier to see.
    """
    asked = [(at, item) for at, item in enumerate(items) if item]
    offered = defaultdict(list)
    for at, item in asked:
        for option, own in zip(item.shared, values[at], strict=False):
            offered[option].append(own)
    liking = {option: np.mean(own, 0) for option, own in offered.items() if len(own) > 2}
    for at, item in asked:
        is_shared = item.shared and all(option in liking for option in item.shared)
        yield at, item, values[at] - ([liking[one] for one in item.shared] if is_shared else 0)


def outranked(values: NDArray[np.float64], chances: Sequence[float] = ()) -> NDArray[np.float64]:
    """The share of the other rows that the first is above. Ties count half.

    With unequal chances w it is ½ + Σ_k w_k·(win_k − ½) / (1 − Σ w²), whose mean over the rows
    that could have been first is ½, whatever the values.
    """
    wins = (values[0] > values[1:]) + (values[0] == values[1:]) / 2
    if not chances:
        return np.asarray(wins.mean(0))
    return np.asarray(0.5 + _weights(chances)[1:] @ (wins - 0.5))


def _weights(chances: Sequence[float]) -> NDArray[np.float64]:
    w = np.array(chances) / sum(chances)
    return np.asarray(w / max(1e-9, 1 - w @ w))


def _jitter(item: Item) -> NDArray[np.float64]:
    """[options, 1] It breaks ties at random, or a model with no opinion would keep one rank."""
    return np.array([[1e-18 * crc32(repr((item.prompt, one)).encode())] for one in item.options])


def _values(
    context: EvalContext,
    items: Sequence[Item | None],
    likelihoods: Callable[[_Options], NDArray[np.float64]],
) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Each item's place, with its [options, columns]."""
    asked = [(at, item) for at, item in enumerate(items) if item]
    for start in range(0, len(asked), FACTS_AT_ONCE):
        part = asked[start : start + FACTS_AT_ONCE]
        options = _Options(context, [item for _, item in part])
        sums, first = likelihoods(options), 0
        if np.isnan(sums).any():
            raise non_finite("loss", context.placed.dtype)
        for at, item in part:
            own = slice(first, first := first + len(item.options))
            lengths = [[len(targets) if item.per_token else 1] for targets in options.targets[own]]
            yield at, sums[own] / lengths
        context.advance(sum(item.tokens for _, item in part))


def _normalised(logits: Tensor) -> Tensor:
    return logits.log_softmax(-1, dtype=wide(logits.dtype))


def written(facts: Sequence[Fact], *texts: Sequence[str]) -> Scores:
    return [
        _marked(
            fact.chances or [1] * (1 + len(fact.wrong)),
            {option for one in own for option in options_in(fact, one)},
        )
        for fact, *own in zip(facts, *texts, strict=True)
    ]


def picked(context: EvalContext, items: Sequence[Item]) -> Scores:
    """As `written` scores the option that ranks first."""
    return contrast_and_picked(context, items)[1]


def contrast_and_picked(context: EvalContext, items: Sequence[Item]) -> tuple[Scores, Scores]:
    values = dict(_values(context, items, _sums))
    return _ranked(items, values, 1)[0], [
        _marked(item.chances or [1] * len(own), {int((own + _jitter(item)).argmax())})
        for item, own in zip(items, values.values(), strict=True)
    ]


def _marked(chances: Sequence[float], held: set[int | None]) -> float:
    """0.5 + (a reply holds the answer − the share of decoys that one holds) / 2.

    So an answer that is easy to guess counts for as much as its decoys count against it.
    """
    weights = _weights(chances)
    right = weights[1:].sum() * (0 in held)
    return round(float(0.5 + (right - sum(weights[at] for at in held if at)) / 2), 12)
