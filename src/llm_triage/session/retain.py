"""--retain: the adjacent corpus, picked from everything that is to be kept."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.files import write_beside_earlier
from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import ROLES, Evidence, Reading
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.data import open_corpora
from llm_triage.data.pool import Chosen, CorpusPool, Positions, Survey, take_band
from llm_triage.errors import InputError
from llm_triage.render.tables import csv_text
from llm_triage.results.choice import Band, Choice, Copy, PileInfo
from llm_triage.session.request import where_now
from llm_triage.session.session import Session
from llm_triage.session.survey import Surveyor
from llm_triage.session.workers import Workers

FOLDER = "chosen"
LISTED_COPIES = 200
UNEVEN_LENGTHS = 1.5
UNRELATED = 0.2  # a median cosine under this is what text on any other subject gives


def choose_adjacent(session: Session) -> Session:
    """`session` holds the retained set as its adjacent corpus. The result holds the choice."""
    request, shared = session.request, session.request.evidence.shared
    forget, given, generic = map(session.of_role, ROLES)
    surveyor = Surveyor(forget, shared, request.runtime)
    survey = surveyor.survey(CorpusPool(given), session.cache, session.workers)
    free = survey.candidates()
    counts = _counts(forget, shared.neighbours, int(free.sum()))
    nearest = _band(survey, forget, counts, free)
    further = _band(survey, forget, counts, free) if free.sum() >= sum(counts) else []

    # With several forget corpora, equal names pair each with its own neighbours as a topic.
    names = [corpus.name for corpus in forget] if len(forget) > 1 else ["nearest"]
    adjacent = [_corpus(survey.pool, *pair) for pair in zip(nearest, names, strict=True)]
    next_band = [_corpus(survey.pool, *pair) for pair in zip(further, names, strict=False)]
    if request.out is not None and session.workers.leads:
        folder = request.out / FOLDER
        for stem, corpora, band in (("adjacent", adjacent, nearest), ("next", next_band, further)):
            for topic, (corpus, positions) in enumerate(zip(corpora, band, strict=True)):
                path = folder / f"{stem}{f'-{topic + 1}' * (len(forget) > 1)}.jsonl"
                rows = _rows(corpus, survey, positions, topic, session.protocol)
                write_beside_earlier(path, rows)
                corpus.source = str(path)
        rows_of_copies = ([*found.model_dump().values()] for found in survey.copies.values())
        write_beside_earlier(
            folder / "copies.csv", [csv_text([[*Copy.model_fields], *rows_of_copies])]
        )

    chosen = session.variant([*forget, *adjacent, *generic])
    record = _record(survey, CorpusPool(forget), nearest, further, free, shared)
    chosen.chosen = Chosen(survey, record, next_band)
    chosen.warnings += [w for pool in given for w in pool.warnings]
    chosen.warnings += _warnings(record, len(forget))
    logger.info(f"Adjacent corpus: the {sum(counts):,} nearest of {len(survey.pool):,} documents")
    return chosen


def plan_survey(session: Session) -> Callable[[], Survey]:
    """Check the embedder, and return what compares the retained text with the forget set.

    That text is --retain's, also in a run that is added to. Without any, it is the adjacent corpus.
    """
    request, shared = session.request, session.request.evidence.shared
    if chosen := session.chosen:
        return lambda: chosen.survey
    kept, earlier = session.of_role("adjacent"), request.earlier
    if earlier and earlier.choice and earlier.inputs:
        given = earlier.choice.piles
        specs = {one.name: where_now(one.source, earlier.inputs) for one in given}
        kept = request.retained or open_corpora(
            specs, "adjacent", session.protocol, request.runtime
        )
        if [corpus.fingerprint for corpus in kept] != [one.fingerprint for one in given]:
            message = "the retained text has changed since the audit. Run the audit again"
            raise InputError(message, *specs.values())
        used = {"embedder", "copy_overlap", "copy_similarity"} - shared.model_fields_set
        recorded = earlier.choice.model_dump(include=used, exclude_none=True)
        if "embedder" in recorded:
            recorded["embedder"] = where_now(recorded["embedder"], earlier.inputs)
        shared = shared.model_copy(update=recorded)
    surveyor = Surveyor(session.of_role("forget"), shared, request.runtime)
    return partial(surveyor.survey, CorpusPool(kept), session.cache, Workers(together=False))


def _counts(forget: list[Corpus], neighbours: int | None, available: int) -> list[int]:
    """By default as many as the forget corpus has, so that their shifts are on equal footing."""
    wanted = [neighbours or len(corpus) for corpus in forget]
    if available < len(forget):
        raise InputError(
            "once copies of forget documents are left out, too little of --retain remains. "
            "Give --retain the text to keep, or raise --copy-overlap and --copy-similarity"
        )
    while sum(wanted) > available:
        wanted[wanted.index(max(wanted))] -= 1
    return wanted


def _band(
    survey: Survey, forget: list[Corpus], counts: list[int], free: NDArray[np.bool_]
) -> list[Positions]:
    return [
        take_band(survey.similarity[:, topic], survey.pool.sizes, corpus.sizes, count, free)
        for topic, (corpus, count) in enumerate(zip(forget, counts, strict=True))
    ]


def _corpus(pool: CorpusPool, positions: Positions, name: str) -> Corpus:
    def documents() -> Iterator[Document]:
        for position in positions:
            document = pool[position]
            prefix = f"{pool.name(position)}:" if len(pool.corpora) > 1 else ""
            yield replace(document, id=prefix + document.id)

    corpus = Corpus.of(documents(), name, "adjacent")
    corpus.notes = [note for part in pool.corpora for note in part.notes]
    return corpus


def _rows(
    corpus: Corpus, survey: Survey, positions: Positions, topic: int, reading: Reading
) -> Iterable[str]:
    """JSON lines that read back as the same corpus under the run's own --columns."""
    column = "messages" if corpus.dialogues else "text"
    if reading.columns and "," not in reading.columns:
        column = reading.columns
    for document, position in zip(corpus, positions, strict=True):
        chat = [{"role": role, "content": said} for role, said in document.turns]
        similarity = round(float(survey.similarity[position, topic]), 4)
        row = {"id": document.id, "similarity": similarity, column: chat or document.text}
        yield json.dumps(row, ensure_ascii=reading.encoding is not None) + "\n"


def _record(
    survey: Survey,
    forget: CorpusPool,
    nearest: list[Positions],
    further: list[Positions],
    free: NDArray[np.bool_],
    shared: Evidence,
) -> Choice:
    pool, picked = survey.pool, np.concatenate(nearest)

    def band(positions: Positions) -> Band:
        return Band(
            documents=len(positions),
            similarity=float(np.median(survey.similarity[positions].max(1))),
            bytes=float(np.median(pool.sizes[positions])),
        )

    shares = np.diff(np.sort(picked).searchsorted(pool.starts))
    return Choice(
        embedder=shared.embedder,
        piles=[
            PileInfo(
                name=c.name, source=c.source, fingerprint=c.fingerprint, documents=len(c), chosen=n
            )
            for c, n in zip(pool.corpora, shares.tolist(), strict=True)
        ],
        forget_bytes=float(np.median(forget.sizes)),
        nearest=band(picked),
        next=band(np.concatenate(further)) if further else None,
        rest=band(np.flatnonzero(free)) if free.any() else None,
        copies=len(survey.copies),
        listed_copies=list(survey.copies.values())[:LISTED_COPIES],
        copy_overlap=shared.copy_overlap,
        copy_similarity=shared.copy_similarity,
    )


def _warnings(choice: Choice, topics: int) -> Iterator[Notice]:
    if choice.copies:
        yield Notice(
            code="copies-in-pile",
            message=f"{choice.copies:,} of the retained documents repeat a forget document, and "
            "were left out of the adjacent corpus. Training on them would teach it again",
            subjects=[f"{found.corpus}: {found.id}" for found in choice.listed_copies[:6]],
        )
    if choice.next is None:
        half = (choice.nearest.documents + (choice.rest.documents if choice.rest else 0)) // 2
        cure = f"--neighbours {half // topics} would measure it" * (half >= topics)
        yield Notice(
            code="no-next-band",
            message="--retain is too small for a second band, so it is unknown whether the class "
            f"depends on the choice. {cure or 'Give more documents'}",
        )
    ratio = choice.nearest.bytes / max(choice.forget_bytes, 1)
    if not 1 / UNEVEN_LENGTHS <= ratio <= UNEVEN_LENGTHS:
        yield Notice(
            code="lengths-differ",
            message=f"The chosen documents are {ratio:.2g} times as long as the forget documents, "
            "as too few retained documents have that length. Part of the gap may come from that",
        )
    if choice.nearest.similarity < UNRELATED:
        yield Notice(
            code="no-neighbours",
            message="Even the nearest retained documents are unlike the forget set (a median "
            f"cosine of {choice.nearest.similarity:.2f}), so the class understates the damage to "
            "related text. Add such text to --retain",
        )
