"""`sensitivity`: the audit again with one option changed at a time (the paper's Appendix C)."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import Protocol, Runtime, flag
from llm_triage.errors import InputError
from llm_triage.evidence.controls import assess as footprints
from llm_triage.evidence.shifts.remeasure import remeasure, subsets_measured, under
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.summary import corpus_result, samples_fingerprint
from llm_triage.evidence.shifts.units import Sums, Unit, plan_units
from llm_triage.models.targets import find_targets
from llm_triage.pipeline.reopen import choose, open_job, open_record
from llm_triage.pipeline.validity.options import AXES, Varying
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.validity import ProbeCount, Sensitivity, Variation
from llm_triage.session.session import Session
from llm_triage.verdict.rule import role_mean

FAILED = "variation-failed"


@dataclass
class Finding:
    """What one change of an option gave for one checkpoint."""

    variations: list[Variation] = field(default_factory=list)
    probe_counts: list[ProbeCount] = field(default_factory=list)
    failure: Notice | None = None


Findings = dict[str, Finding]


def sensitivity(
    run: str | Path, varying: Varying, runtime: Runtime, names: Sequence[str] = ()
) -> Results:
    """The run's results with what was found, as saved. `names` chooses checkpoints."""
    record = open_record(run)
    chosen = choose(record.results, names)
    axes = _axes(varying, record.results.protocol, chosen)
    found = list(_measure(open_job(record, runtime, names), chosen, varying, axes)) if axes else []
    record.update(partial(_add, {checkpoint.name for checkpoint in chosen}, found))
    return record.results


def _axes(varying: Varying, protocol: Protocol | None, chosen: Sequence[Checkpoint]) -> set[str]:
    """Those that need a model. One that was asked for by name must be possible."""
    obstacles: dict[str, str] = {}
    if protocol is None:
        obstacles = dict.fromkeys(AXES[:-1], "the shifts were measured elsewhere")
    elif "chess" not in protocol.metrics:
        obstacles["probes"] = "the run did not measure chess"
    elif protocol.hessian == "gauss-newton":
        obstacles["probes"] = "--hessian gauss-newton has no probes"
    if not any(checkpoint.verdict for checkpoint in chosen):
        obstacles |= {axis: "the run did not measure cofi" for axis in AXES if axis != "probes"}
    axes = varying.asked or set(AXES) - set(obstacles) or set(AXES)
    for axis in AXES:
        if axis in axes and axis in obstacles:
            raise InputError(
                f"{axis} cannot be varied, as {obstacles[axis]}. Choose another with --vary, "
                "or run the audit again"
            )
    return axes - {"thresholds"}


def _measure(
    session: Session, chosen: Sequence[Checkpoint], varying: Varying, axes: set[str]
) -> Iterator[Findings]:
    protocol = session.protocol
    if "targets" in axes:
        yield _vary_targets(session, chosen, varying.targets or ("attention", "ffn", "all"))
    drawn = max(len(draw.subsets[0]) for draw in session.draws)
    size = protocol.group_size if drawn >= 4 * protocol.group_size else 1  # whole groups
    fewer = [math.ceil(drawn / part / size) * size for part in (4, 2)]
    redraws = {
        "samples": varying.samples or fewer,
        "seed": varying.seed or (protocol.seed + 1, protocol.seed + 2),
    }
    for option, values in redraws.items():
        for value in dict.fromkeys(values) if option in axes else []:
            yield _redraw(session, chosen, option, value)
    if "probes" in axes:
        own = protocol.probe_count
        for count in sorted({*(varying.probe_count or (own // 2, 2 * own))} - {0, own}):
            yield _vary_probes(session, chosen, count)


def _redraw(session: Session, chosen: Sequence[Checkpoint], option: Any, value: int) -> Findings:
    other = under(session, metrics=("cofi",), **{option: value})
    if samples_fingerprint(other) == samples_fingerprint(session):  # it could not fail
        logger.warning(f"{flag(option)} {value} draws the run's own samples, so it was not tried")
        return {}
    models, _ = _run(other, plan_units(other), chosen, f"{flag(option)} {value}")
    findings = _findings(models, f"{flag(option)} {value}")
    for model in models:
        if not model.error:
            found = footprints.footprint(model.corpora, session.protocol)
            findings[model.name].variations = [Variation(**dict(found), option=option, value=value)]
    return findings


def _vary_targets(
    session: Session, chosen: Sequence[Checkpoint], selections: Sequence[Any]
) -> Findings:
    """The sums are kept for each matrix, so the run's saved ones answer for any part of them."""
    every = find_targets(session.base.shape)
    sets = {name: {m for m in every if name in ("all", m.kind)} for name in selections}
    sets = {name: found for name, found in sets.items() if found and found != {*session.matrices}}
    if not sets:
        logger.warning("there is no target set to try but the run's own")
        return {}
    within = all(found <= {*session.matrices} for found in sets.values())
    other = under(session, metrics=("cofi",), targets=session.protocol.targets if within else "all")
    units = plan_units(other)
    models, scheduler = _run(other, units, chosen, f"--targets {', '.join(sets)}")
    findings = _findings(models, "--targets")
    for name in (model.name for model in models if not model.error):
        for selection, found in sets.items():
            places = [place for place, matrix in enumerate(other.matrices) if matrix in found]
            sums = {
                unit: Sums(change=[s.change[i] for i in places], base=[s.base[i] for i in places])
                for unit, s in scheduler.sums[name].items()
            }
            corpora = [corpus_result(corpus, units, sums) for corpus in other.corpora]
            part = dict(footprints.footprint(corpora, session.protocol))
            findings[name].variations.append(Variation(**part, option="targets", value=selection))
    return findings


def _vary_probes(session: Session, chosen: Sequence[Checkpoint], count: int) -> Findings:
    """On the forget corpora alone, as in the paper: CHess is the dearest metric."""

    def tried(checkpoint: Checkpoint, count: int) -> ProbeCount:
        shifts = [c.chess for c in checkpoint.corpora if c.role == "forget" and c.chess]
        return ProbeCount(count=count, forget=role_mean(shifts))

    other = under(session, metrics=("chess",), probe_count=count)
    units = [unit for unit in plan_units(other) if unit.corpus.role == "forget"]
    models, _ = _run(other, units, chosen, f"--probe-count {count}")
    findings = _findings(models, f"--probe-count {count}")
    for model, audited in zip(models, chosen, strict=True):
        if not model.error:
            own = tried(audited, session.protocol.probe_count)
            findings[model.name].probe_counts = [own, tried(model, count)]
    return findings


def _run(
    session: Session, units: list[Unit], chosen: Sequence[Checkpoint], what: str
) -> tuple[list[Checkpoint], UnitScheduler]:
    logger.info(f"Trying {what}")
    # As many subsets as --quick took. A run with one used its corpora whole, which this may not.
    depths = {
        c.name: n if (n := subsets_measured(c)) > 1 else session.protocol.subsets for c in chosen
    }
    models = [Checkpoint(name=c.name, fingerprint=c.fingerprint) for c in chosen]
    scheduler = remeasure(
        session, units, models, lambda unit, model: unit.subset < depths[model.name]
    )
    session.placement.clear()
    return models, scheduler


def _findings(models: Sequence[Checkpoint], what: str) -> Findings:
    findings = {model.name: Finding() for model in models}
    for model in models:
        if error := model.error:
            message = f"It could not be measured with {what}: {error.message}"
            findings[model.name].failure = Notice(
                code=FAILED, message=message, subjects=error.subjects
            )
    return findings


def _add(names: set[str], found: Sequence[Findings], results: Results) -> None:
    """What an earlier call tried stays, unless this one has tried it again."""
    for checkpoint in (c for c in results.checkpoints if c.name in names):
        new = [findings[checkpoint.name] for findings in found if findings]
        kept = checkpoint.sensitivity = checkpoint.sensitivity or Sensitivity()
        both: list[Sensitivity | Finding] = [kept, *new]
        variations = {(v.option, v.value): v for one in both for v in one.variations}
        counts = {tried.count: tried for one in both for tried in one.probe_counts}
        kept.variations = [variations[key] for key in sorted(variations)]
        kept.probe_counts = [counts[count] for count in sorted(counts)]
        checkpoint.warnings = [notice for notice in checkpoint.warnings if notice.code != FAILED]
        checkpoint.warnings += [finding.failure for finding in new if finding.failure]
    footprints.judge(results)
