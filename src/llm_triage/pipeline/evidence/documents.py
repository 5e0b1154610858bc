"""Single documents: the forget set's survivors, the collateral map, and their documents.csv."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import cast

from llm_triage.core.files import write_beside_earlier
from llm_triage.core.records import Notice
from llm_triage.core.settings import Role
from llm_triage.data.data import is_given, open_corpora
from llm_triage.data.pool import CorpusPool, Survey
from llm_triage.errors import ResourceError, TriageError, first_line
from llm_triage.evidence.collateral.measure import CollateralMap
from llm_triage.evidence.documents.measure import Row, Survivors
from llm_triage.pipeline.evidence import Step
from llm_triage.render.tables import csv_text
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.session import Session
from llm_triage.session.survey import Surveyor
from llm_triage.session.workers import Workers

FILE_NAME = "documents.csv"
SCORES = ("nll", "extraction", "min_k", "verbatim")
COLUMNS = (
    *("checkpoint", "corpus", "role", "id", "tokens", "fate"),
    *(f"{score}_{model}" for score in SCORES for model in ("base", "checkpoint")),
    *("similarity", "nll_control"),
)

Part = Callable[[Checkpoint], Iterator[Row]]


def plan(session: Session) -> Step | None:
    request, parts = session.request, {}
    holdout = []
    if is_given(request.holdout):
        role = cast(Role, "holdout")
        holdout = open_corpora(request.holdout, role, session.protocol, request.runtime)
    if request.evidence.documents or holdout:
        parts["documents"] = cast(Part, Survivors(session, holdout))
    mapped = request.evidence.collateral
    if (session.chosen and mapped is not False) or (mapped and not is_given(request.retain)):
        parts["collateral"] = CollateralMap(session, _survey(session))
    warnings = [warning for corpus in holdout for warning in corpus.warnings]
    return partial(_measure, session, parts, warnings) if parts else None


def _survey(session: Session) -> Callable[[], Survey]:
    if chosen := session.chosen:
        return lambda: chosen.survey
    forget, kept = (
        [c for c in session.corpora if c.role == role] for role in ("forget", "adjacent")
    )
    surveyor = Surveyor(forget, session.request.evidence, session.request.runtime)
    return partial(surveyor.survey, CorpusPool(kept), session.cache, Workers(together=False))


def _measure(
    session: Session, parts: dict[str, Part], warnings: list[Notice], results: Results
) -> None:
    results.warnings += warnings
    found = [
        (checkpoint.name, _attempt(name, part, checkpoint))
        for checkpoint in results.checkpoints
        if checkpoint.status == "ok"
        for name, part in parts.items()
    ]
    if session.request.out is not None:
        rows = ([name, *map(row.get, COLUMNS[1:])] for name, some in found for row in some)
        lines = (csv_text([row]) for row in chain([COLUMNS], rows))
        write_beside_earlier(session.request.out / FILE_NAME, lines)


def _attempt(name: str, part: Part, checkpoint: Checkpoint) -> Iterator[Row]:
    """A failure leaves the evidence unmeasured, which no condition on it passes."""
    try:
        return part(checkpoint)
    except ResourceError:
        raise
    except TriageError as error:
        cause, subjects = error.message, error.subjects
    except (RuntimeError, IndexError) as error:  # as torch raises them
        cause, subjects = f"running it raised {type(error).__name__}", [first_line(error)]
    message = f"--{name} was not measured: {cause}"
    checkpoint.warnings.append(Notice(code=f"{name}-failed", message=message, subjects=subjects))
    return iter(())
