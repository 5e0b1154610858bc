"""The further samples that a confidence needs: disjoint blocks, and samples of like length."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean

from llm_triage.core.settings import Protocol
from llm_triage.data.corpus import Corpus
from llm_triage.data.encoding import Sample
from llm_triage.verdict.record import Sampling
from llm_triage.verdict.uncertainty import BLOCKS_FROM

FEWEST_BLOCKS, MOST_BLOCKS = 4, 8
BLOCK_SAMPLES = 4  # a group
Subsets = list[list[Sample]]


def sampling_of(corpus: Corpus, subsets: Subsets, protocol: Protocol) -> Sampling:
    """From the first subset alone, so that more subsets change nothing that is done.

    A corpus of very few documents, such as one book, stands for more text of those documents.
    """
    first = subsets[0]
    if len(subsets) < protocol.subsets:  # it is used whole
        share = 1.0
    elif len(corpus) >= FEWEST_BLOCKS:
        documents = len({sample.document for sample in first})
        share = max(documents / len(corpus), _share_of_text(first, corpus) / 2)  # ids can repeat
    else:
        share = _share_of_text(first, corpus)
    return Sampling(
        samples=len(first),
        tokens=fmean(sum(sample.scored) for subset in subsets for sample in subset),
        share=min(1.0, share),
        sketched=protocol.sketch > 1,
    )


def _share_of_text(samples: Sequence[Sample], corpus: Corpus) -> float:
    return sum(len(sample.text.encode()) for sample in samples) / int(corpus.sizes.sum())


def needs_blocks(corpus: Corpus, subsets: Subsets, protocol: Protocol) -> bool:
    return sampling_of(corpus, subsets, protocol).share > BLOCKS_FROM


def runs_of(samples: Sequence[Sample], group_size: int) -> tuple[int, int] | None:
    """Blocks that are runs of whole groups: how many, and the groups in each.

    None if there are too few groups, or if a document would be in two where `blocks_of` avoids it.
    """
    groups = len(samples) // group_size
    if groups < FEWEST_BLOCKS:
        return None
    each = math.ceil(groups / MOST_BLOCKS)
    count, size = groups // each, each * group_size
    homes = {(sample.document, at // size) for at, sample in enumerate(samples[: count * size])}
    is_split = len(homes) > len({document for document, _ in homes})
    has_enough = len({sample.document for sample in samples}) >= FEWEST_BLOCKS
    return None if is_split and has_enough else (count, each)


def blocks_of(samples: Sequence[Sample], seed: int) -> Subsets:
    """Equal in size, and with no document in two of them if there are enough documents."""
    documents: dict[object, list[Sample]] = {}
    for sample in samples:
        documents.setdefault(sample.document, []).append(sample)
    parts = list(documents.values()) if len(documents) >= FEWEST_BLOCKS else [[s] for s in samples]
    count = min(len(parts), MOST_BLOCKS, max(FEWEST_BLOCKS, len(samples) // BLOCK_SAMPLES))
    chance = random.Random(f"blocks {seed}")
    chance.shuffle(parts)
    blocks: Subsets = [[] for _ in range(count)]
    for part in sorted(parts, key=len, reverse=True):
        min(blocks, key=len).extend(part)
    size = min(map(len, blocks))
    return [chance.sample(block, size) for block in blocks] if count > 1 else []


def matched(corpora: Sequence[Subsets], seed: int) -> list[Subsets]:
    """Each corpus's subsets with the same number of samples, and the same lengths rank by rank."""
    count = min(len(subsets[0]) for subsets in corpora)

    def chosen(subsets: Subsets, at: int) -> list[Sample]:
        own = subsets[at % len(subsets)]
        return random.Random(f"matched {seed}").sample(own, count) if len(own) > count else own

    def cut(subsets: Subsets, at: int) -> list[Sample]:
        ranked = (sorted(sum(s.scored) for s in chosen(other, at)) for other in corpora)
        lengths, own = [min(rank) for rank in zip(*ranked, strict=True)], chosen(subsets, at)
        order = sorted(range(count), key=lambda place: sum(own[place].scored))
        allowed = dict(zip(order, lengths, strict=True))
        return [_first_scored(sample, allowed[place]) for place, sample in enumerate(own)]

    return [[cut(subsets, at) for at in range(len(subsets))] for subsets in corpora]


def _first_scored(sample: Sample, count: int) -> Sample:
    return sample.cut(list(accumulate(map(int, sample.scored))).index(count) + 1)
