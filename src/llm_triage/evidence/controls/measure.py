"""--controls and --reference: what nothing, chance and true removal look like on this model.

All of them go through the units together, so the base's q is needed once more, not once each.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from llm_triage.core.cache import key_of
from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.errors import InputError
from llm_triage.evidence.controls import assess as footprints
from llm_triage.evidence.shifts.remeasure import remeasure, sibling, subsets_measured
from llm_triage.evidence.shifts.summary import calibrated
from llm_triage.evidence.shifts.units import Unit, plan_units
from llm_triage.models.compatibility import check_tokenizer
from llm_triage.models.sources import open_checkpoint
from llm_triage.pipeline.evidence import Step
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.validity import Controls, Floor
from llm_triage.session.inspection import inspect
from llm_triage.session.nulls import VERSION, floor_source, has_random_control, random_source
from llm_triage.session.session import Session
from llm_triage.verdict.rule import decide

REFERENCE, FLOOR = "reference", "floor"


def plan(session: Session) -> Step | None:
    evidence = session.request.evidence
    if not evidence.controls and evidence.reference is None:
        return None
    if "cofi" not in session.protocol.metrics:
        raise InputError("--controls and --reference compare CoFi shifts. Add cofi to --metrics")
    beside = sibling(session, checkpoints={})
    reference = None if evidence.reference is None else _open_reference(beside, evidence.reference)
    return partial(_add, session, beside, reference)


def _open_reference(session: Session, given: object) -> Checkpoint:
    runtime = session.request.runtime
    source = open_checkpoint(given, session.base, runtime)
    notices = check_tokenizer(
        session.encoder.tokenizer, session.base, source, "--reference", runtime
    )
    session.checkpoints[REFERENCE] = replace(source, notices=source.notices + notices)
    record = inspect(session, REFERENCE)
    if record.error:
        raise InputError(record.error.message, "--reference", *record.error.subjects)
    if not _moved(record) and source.kind == "full":
        raise InputError(
            "--reference has the base's own weights. Name a model that never saw the forget data"
        )
    return record


def _add(session: Session, beside: Session, reference: Checkpoint | None, results: Results) -> None:
    judged = [checkpoint for checkpoint in results.checkpoints if checkpoint.verdict]
    if not judged:
        return
    floor, randoms = (
        _nulls(session, beside, judged) if session.request.evidence.controls else (None, {})
    )
    models = [model for model in (floor, reference) if model]
    deepest = max(map(subsets_measured, judged))
    # Random updates see CoFi alone, on the very subsets of their checkpoint, which --quick varies.
    depths = {d.name: subsets_measured(c) for c in judged for d in randoms.get(c.name, [])}

    def wanted(unit: Unit, model: Checkpoint) -> bool:
        if model.name in depths:
            return unit.metric == "cofi" and unit.subset < depths[model.name]
        return unit.subset < deepest

    models += [draw for draws in randoms.values() for draw in draws]
    logger.info(f"Controls: {len(models)} more model(s) to measure")
    remeasure(beside, plan_units(beside), models, wanted)

    if floor and _succeeded([floor], "The numerical floor", results.warnings):
        results.floor = Floor(
            **dict(footprints.footprint(floor.corpora, session.protocol)),
            chess=footprints.by_role(floor.corpora, "chess"),
            log10_ppl_ratio=footprints.by_role(floor.corpora, "log10_ppl_ratio"),
        )
    if reference and _succeeded([reference], "The reference model", results.warnings):
        rounding = next(c.verdict.rounding for c in judged if c.verdict)
        reference.verdict = decide(
            reference.corpora, session.protocol, calibrated(session), rounding
        )
        results.reference = reference
    for checkpoint in judged:
        checkpoint.controls = _compare(checkpoint, randoms.get(checkpoint.name, []), results)
    footprints.judge(results)


def _nulls(
    session: Session, beside: Session, checkpoints: Sequence[Checkpoint]
) -> tuple[Checkpoint, dict[str, list[Checkpoint]]]:
    """They are known by their recipes, so a saved one need not be made to be recognised."""
    recipe = [VERSION, session.protocol.seed]
    beside.checkpoints[FLOOR] = floor_source(session)
    targets = [matrix.name for matrix in session.matrices]
    floor = Checkpoint(name=FLOOR, fingerprint=key_of(FLOOR, recipe, targets))
    randoms: dict[str, list[Checkpoint]] = {}
    for checkpoint in checkpoints:
        if not has_random_control(session, checkpoint.name):
            message = "It has no random control, as a prompt is not an update of the weights"
            checkpoint.warnings.append(Notice(code="no-random-control", message=message))
        elif _moved(checkpoint):
            for draw in range(session.request.evidence.control_draws):
                name = f"random {draw} of {checkpoint.name}"
                beside.checkpoints[name] = random_source(session, checkpoint.name, draw)
                key = key_of("random", recipe, checkpoint.fingerprint, draw)
                randoms.setdefault(checkpoint.name, []).append(
                    Checkpoint(name=name, fingerprint=key)
                )
    return floor, randoms


def _compare(checkpoint: Checkpoint, randoms: list[Checkpoint], results: Results) -> Controls:
    controls, verdict = Controls(), checkpoint.verdict
    if verdict and results.floor:
        controls.floor = footprints.ratios(verdict, [results.floor])
    if verdict and randoms and _succeeded(randoms, "Its random control", checkpoint.warnings):
        draws = [footprints.footprint(draw.corpora, results.thresholds) for draw in randoms]
        controls.random = footprints.against_random(verdict, draws)
    if verdict and results.reference and results.reference.verdict:
        controls.reference = footprints.against_reference(verdict, results.reference.verdict)
    return controls


def _moved(checkpoint: Checkpoint) -> bool:
    return bool(checkpoint.weights and (checkpoint.weights.targets or checkpoint.weights.outside))


def _succeeded(models: Sequence[Checkpoint], what: str, warnings: list[Notice]) -> bool:
    error = next((model.error for model in models if model.error), None)
    if error:
        message = f"{what} could not be measured: {error.message}"
        warnings.append(Notice(code="control-failed", message=message, subjects=error.subjects))
    return error is None
