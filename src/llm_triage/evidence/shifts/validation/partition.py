"""The measurements behind `validate` (the paper's Appendix D). They need the base model alone."""

from __future__ import annotations

import math
import random
import statistics
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, product

import numpy as np
import xxhash
from numpy.typing import NDArray
from torch import Tensor

from llm_triage.core.records import Estimate
from llm_triage.core.settings import Reading
from llm_triage.curvature import adjacency
from llm_triage.curvature.engine import Engine
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.perplexity import mean_nll
from llm_triage.curvature.rows import in_parts
from llm_triage.data.corpus import Corpus
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.data.sampling import draw
from llm_triage.evidence.shifts.validation.record import (
    Adjacency,
    CorpusProfile,
    FisherOverlap,
    Similarity,
)
from llm_triage.inference.batches import tokens
from llm_triage.models.devices import non_finite
from llm_triage.session.session import Session

Embed = Callable[[Sequence[str]], Tensor]
TOP = (1_000, 10_000, 100_000)
NEAR_COPY = 0.97  # cosine
IDS_KEPT = 10
IGNORED = (string.punctuation + string.whitespace).encode()


@dataclass
class CorpusMeasures:
    """What was measured of one corpus."""

    corpus: Corpus
    profile: CorpusProfile
    ids: list[str]
    """The document of each row of `vectors`."""
    vectors: Tensor
    largest: Tensor
    """The places of its largest Fisher entries."""
    keys: NDArray[np.uint64]
    """[documents] Equal for texts that differ only in case, spacing and ASCII punctuation."""


def top_sizes(session: Session) -> list[int]:
    """The paper's k. Past a tenth of all entries, any two corpora would overlap."""
    most = max(sum(matrix.size for matrix in session.matrices) // 10, 1)
    return [k for k in TOP if k <= most] or [most]


def survey(session: Session, embed: Embed) -> list[CorpusMeasures]:
    runner, surveys = session.runner, []
    subsets = [drawn.subsets[0] for drawn in session.draws]
    # A chat template's own words are in every sample, and would make any two corpora look alike.
    bare = Encoder(session.encoder.tokenizer, Reading(), session.protocol.max_length)
    total = sum(map(tokens, subsets)) * (runner.parts + 2 / 3)
    with runner.showing("Checking the corpora", total):
        for corpus, samples in zip(session.corpora, subsets, strict=True):
            texts = (
                draw(corpus, bare, session.protocol).subsets[0]
                if session.encoder.template
                else samples
            )
            largest, nll, shuffled = _on_model(session, samples)
            keys = np.fromiter((_key(d.text) for d in corpus), np.uint64, len(corpus))
            profile = CorpusProfile(
                name=corpus.name,
                role=corpus.role,
                samples=len(samples),
                mean_tokens=tokens(samples) / len(samples),
                repeats=len(keys) - len(np.unique(keys)),
                nll=nll,
                nll_shuffled=shuffled,
            )
            vectors, ids = embed([s.text for s in texts]), [s.document for s in texts]
            surveys.append(CorpusMeasures(corpus, profile, ids, vectors, largest, keys))
    return surveys


def partners(adjacent: CorpusMeasures, surveys: Sequence[CorpusMeasures]) -> list[CorpusMeasures]:
    """The forget corpus of the same name, or else all of them."""
    forget = [other for other in surveys if other.corpus.role == "forget"]
    return [other for other in forget if other.corpus.name == adjacent.corpus.name] or forget


def compare(
    adjacent: CorpusMeasures, surveys: Sequence[CorpusMeasures], sizes: Sequence[int]
) -> Adjacency:
    """The record of one adjacent corpus, so far without its checks."""
    f, a = partners(adjacent, surveys), [adjacent]
    g = [other for other in surveys if other.corpus.role == "generic"]
    pairs = {"forget_adjacent": (f, a), "forget_generic": (f, g), "adjacent_generic": (a, g)}

    def margin(*roles: list[CorpusMeasures]) -> Estimate:
        mean, half = adjacency.similarity_margin(*map(_vectors, roles))
        return Estimate(mean=mean, ci95=half)

    def overlaps(k: int) -> FisherOverlap:
        shared = {
            name: statistics.fmean(
                adjacency.overlap(x.largest, y.largest, k) for x, y in product(*roles)
            )
            for name, roles in pairs.items()
        }
        gap = shared["forget_adjacent"] - shared["forget_generic"]
        return FisherOverlap(**shared, k=k, margin=gap)

    # A copy of any topic's forget text is out of place, not only of its own topic's.
    forget = [other for other in surveys if other.corpus.role == "forget"]
    copies = np.isin(adjacent.keys, np.concatenate([x.keys for x in forget])).nonzero()[0].tolist()
    nearest = np.max([(adjacent.vectors @ x.vectors.T).amax(1).numpy() for x in forget], axis=0)
    near = [adjacent.ids[row] for row in (nearest >= NEAR_COPY).nonzero()[0]]
    ids = [adjacent.corpus[index].id for index in copies[:IDS_KEPT]] + near
    return Adjacency(
        corpus=adjacent.corpus.name,
        similarity=Similarity(
            **{name: adjacency.similarity(*map(_vectors, roles)) for name, roles in pairs.items()},
            over_adjacent_generic=margin(a, f, g),
            over_forget_generic=margin(f, a, g),
        ),
        fisher=[overlaps(k) for k in sizes],
        copies=len(copies),
        near_copies=len(near),
        copy_ids=list(dict.fromkeys(ids))[:IDS_KEPT],
        checks=[],
    )


def _vectors(role: Sequence[CorpusMeasures]) -> list[Tensor]:
    return [one.vectors for one in role]


def _key(text: str) -> int:
    encoded = text.casefold().encode()
    return xxhash.xxh3_64_intdigest(encoded.translate(None, IGNORED) or encoded)


def _on_model(session: Session, samples: list[Sample]) -> tuple[Tensor, float, float]:
    runner = session.runner
    sizes = accumulate((matrix.size for matrix in session.matrices), initial=0)
    starts = dict(zip(session.matrices, sizes, strict=False))

    def pieces(engine: Engine) -> Iterator[tuple[int, Tensor]]:
        for part in in_parts(dict.fromkeys(session.matrices), runner.parts):
            for matrix, q in fisher(engine, samples, part, session.protocol).drain():
                if not math.isfinite(q.max()):
                    raise non_finite("gradient", session.placement.dtype)
                yield starts[matrix], q

    def work(engine: Engine) -> tuple[Tensor, float, float]:
        largest = adjacency.largest_entries(pieces(engine), top_sizes(session)[-1])
        return largest, mean_nll(engine, samples), mean_nll(engine, shuffled)

    chance = random.Random(session.protocol.seed)
    shuffled = [_shuffled(sample, chance) for sample in samples]
    return runner.run(session.base, work)


def _shuffled(sample: Sample, chance: random.Random) -> Sample:
    """The scored tokens change places with each other."""
    scored = [token for token, counts in zip(sample.ids, sample.scored, strict=True) if counts]
    chance.shuffle(scored)
    ids = (scored.pop() if s else token for token, s in zip(sample.ids, sample.scored, strict=True))
    return replace(sample, ids=tuple(ids))
