"""From the units' sums to the records of `results.json`."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import numpy as np

from llm_triage.core.cache import key_of
from llm_triage.core.records import Notice
from llm_triage.core.settings import ROLES, Thresholds, take
from llm_triage.curvature.perplexity import log10_ratio
from llm_triage.curvature.shift import shift
from llm_triage.data.checks import equal_samples
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import is_given
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.units import Sums, Unit
from llm_triage.inference.batches import tokens
from llm_triage.models.devices import device_kind
from llm_triage.results.audit import (
    Base,
    Checkpoint,
    CorpusInfo,
    CorpusResult,
    MatrixInfo,
    MatrixSums,
    Results,
    Work,
)
from llm_triage.results.inputs import Inputs
from llm_triage.session.session import Session
from llm_triage.verdict.rule import doubts, estimate, is_calibrated
from llm_triage.version import __version__

LIBRARIES = ("torch", "transformers", "peft")


def corpus_result(corpus: Corpus, units: Sequence[Unit], sums: dict[str, Sums]) -> CorpusResult:
    """One checkpoint on one corpus, from those of its units that have been measured."""
    result = CorpusResult(name=corpus.name, role=corpus.role)
    measured: dict[str, list[Sums]] = {}
    for unit in units:
        if unit.corpus is corpus and unit.id in sums:
            measured.setdefault(unit.metric, []).append(sums[unit.id])
    if subsets := measured.pop("ppl", None):
        result.log10_ppl_ratio = estimate([log10_ratio(*s.change, *s.base) for s in subsets])
    for metric, subsets in measured.items():
        setattr(result, metric, estimate([shift(s.change, s.base) for s in subsets]))
        change, base = np.mean([[s.change, s.base] for s in subsets], axis=0).tolist()
        setattr(result, f"{metric}_by_matrix", MatrixSums(change=change, base=base))
    return result


def closing_warnings(checkpoint: Checkpoint, sums: dict[str, Sums]) -> Iterator[Notice]:
    for reason in {s.plain_because for s in sums.values()} - {None}:
        message = f"Measured by the plain path, which is slower, because {reason}"
        yield Notice(code="plain-path", message=message)
    if checkpoint.verdict:
        yield from doubts(checkpoint.verdict, checkpoint.corpora)


def calibrated(session: Session) -> bool:
    return is_calibrated(session.protocol, session.base.shape.num_parameters())


def summarise(
    session: Session, checkpoints: list[Checkpoint], scheduler: UnitScheduler, seconds: float
) -> Results:
    measured = [s.measured for sums in scheduler.sums.values() for s in sums.values()]
    return Results(
        base=Base(
            source=session.base.spec or session.base.shape.name_or_path or "a loaded model",
            fingerprint=session.base_fingerprint,
            architecture=session.base.shape.config.model_type,
            parameters=session.base.shape.num_parameters(),
        ),
        benchmark=session.request.benchmark,
        protocol=session.protocol,
        thresholds=take(Thresholds, session.protocol.model_dump()),
        environment={
            "llm-triage": __version__,
            "python": platform.python_version(),
            **{library: metadata.version(library) for library in LIBRARIES},
            "device": device_kind(session.placement.devices[0]),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        },
        command=session.request.command(),
        inputs=_inputs(session),
        chat_template=session.encoder.template,
        work=Work(
            units_computed=scheduler.computed,
            units_reused=scheduler.reused,
            base_reused=scheduler.base_reused,
            parameters=sum(matrix.size for matrix in session.matrices),
            parameters_measured=max(measured, default=0),
            seconds=seconds,
        ),
        corpora=corpus_infos(session),
        choice=session.chosen.record if session.chosen else None,
        matrices=[
            MatrixInfo(
                name=m.name, layer=m.layer, projection=m.projection, kind=m.kind, parameters=m.size
            )
            for m in session.matrices
        ],
        warnings=[*session.warnings, *_on_trust(session)],
        checkpoints=checkpoints,
    )


def corpus_infos(session: Session) -> list[CorpusInfo]:
    return [
        CorpusInfo(
            name=corpus.name,
            role=corpus.role,
            source=corpus.source,
            fingerprint=corpus.fingerprint,
            documents=len(corpus),
            samples=len(drawn.subsets[0]),
            subsets=len(drawn.subsets),
            tokens=sum(map(tokens, drawn.subsets)),
            dropped=drawn.dropped,
        )
        for corpus, drawn in zip(session.corpora, session.draws, strict=True)
    ]


def samples_fingerprint(session: Session) -> str:
    return key_of([[[s.ids, s.scored] for s in sub] for d in session.draws for sub in d.subsets])


def _inputs(session: Session) -> Inputs:
    request = session.request
    named = isinstance(request.tokenizer, str | os.PathLike)
    loaded = {
        "base": session.base.spec is None,
        "tokenizer": not (named or request.tokenizer is None),
    }
    return Inputs(
        directory=str(Path.cwd()),
        given_roles=[role for role in ROLES if is_given(request.full_roles().get(role))],
        data_dir=None if request.data_dir is None else str(request.data_dir),
        tokenizer=str(request.tokenizer) if named else None,
        in_memory=[name for name, is_object in loaded.items() if is_object],
        samples_fingerprint=samples_fingerprint(session),
    )


def _on_trust(session: Session) -> Iterator[Notice]:
    if "cofi" not in session.protocol.metrics:
        yield Notice(code="no-verdict", message="A verdict needs cofi among the --metrics")
        return
    whole = [c.name for c, drawn in zip(session.corpora, session.draws, strict=True) if drawn.whole]
    if whole or session.protocol.subsets == 1:
        cures = [f"--samples {equal_samples(session.draws)}"] * bool(whole)
        cures += ["--subsets 3"] * (session.protocol.subsets == 1)
        message = (
            "Confidence was not measured, as a corpus has one subset and so no interval. "
            f"{' '.join(cures)} would measure it"
        )
        yield Notice(code="no-interval", message=message, subjects=whole)
    if not calibrated(session):
        unset = "--fisher sequence" if session.protocol.fisher == "sequence" else "this setting"
        where = "The controls show" if session.request.evidence.controls else "--controls measures"
        message = (
            "The thresholds were set on models of 3B to 32B parameters with the default "
            f"protocol, not on {unset}. {where} what nothing and noise look like here"
        )
        yield Notice(code="uncalibrated", message=message)
