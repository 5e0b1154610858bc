"""--dry-run: check every input, and say what the audit would take."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import torch

from llm_triage.core.records import Notice
from llm_triage.curvature import shift
from llm_triage.curvature.engine import Engine
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.hessian import hessian
from llm_triage.curvature.sketch import pilot
from llm_triage.data.data import is_given
from llm_triage.evidence.shifts.confidence import block_units
from llm_triage.evidence.shifts.rounding import base_rounding, on_rounding
from llm_triage.evidence.shifts.units import Unit, perplexity_windows, plan_units
from llm_triage.inference.batches import tokens
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.compatibility import vocabulary
from llm_triage.pipeline.audit import open_audit
from llm_triage.pipeline.driver import input_warnings, plan_evidence
from llm_triage.pipeline.forecast import (
    ASSUMED_DISK_RATE,
    ASSUMED_FIXED_SECONDS,
    Forecast,
    new_forecast,
)
from llm_triage.pipeline.from_configuration import from_configuration, is_configuration_alone
from llm_triage.session.description import corpus_infos
from llm_triage.session.inspection import inspect_all
from llm_triage.session.model import Model
from llm_triage.session.request import Request
from llm_triage.session.session import Session, open_session

TIMED_SAMPLES = 16


def forecast(request: Request) -> Forecast:
    """Times the first pass of each metric on each corpus. Writes nothing.

    For a run that is added to, it is the further evidence alone.
    """
    if is_configuration_alone(request):
        return from_configuration(request, Path(str(request.base)))
    started, resident = time.monotonic(), psutil.Process().memory_info().rss
    if request.earlier:
        planned = plan_evidence(session := open_session(request))
    else:
        session, planned = open_audit(request)
    warnings = [*session.all_warnings(), *input_warnings(planned)]
    if is_given(request.retain):
        message = "The time is for all of --retain as the adjacent corpus, and without the choice"
        warnings.append(Notice(code="not-chosen", message=message))
    checkpoints = inspect_all(session)
    for c in checkpoints:
        notices = [*c.warnings, *([c.error] if c.error else [])]
        warnings += [n.model_copy(update={"subjects": [c.name, *n.subjects]}) for n in notices]
    alive = [c for c in checkpoints if c.status == "ok"]
    units = []
    if planned.pop("shifts", None):
        units = [*plan_units(session), *(unit for some in block_units(session) for unit in some)]
    todo = {
        unit.id: [
            c.name
            for c in alive
            if session.cache.read(unit.sums_key(session, c.fingerprint)) is None
        ]
        for unit in units
    }
    pending = [unit for unit in units if todo[unit.id]]
    kept = (unit for unit in pending if unit.metric != "ppl" and unit.keeps_base)
    written = sum(not session.cache.has_arrays(unit.key) for unit in kept)
    disk = (
        min(written * session.memory.held_level, session.cache.limit)
        if session.cache.enabled
        else 0
    )
    if units:
        warnings += on_rounding(session, base_rounding(session, units, keep=False))
    seconds = time.monotonic() - started + disk / ASSUMED_DISK_RATE + ASSUMED_FIXED_SECONDS
    seconds += _time_units(session, pending, todo) if pending else 0
    made = new_forecast(
        session.memory, session.plan, session.protocol, len(units), seconds, disk, warnings
    )
    made.units_saved, made.corpora = len(units) - len(pending), corpus_infos(session)
    if planned:
        rate = Model.base(session).evaluate(partial(_seconds_a_forward_token, session))
        made.evidence = {name: one.seconds(len(alive), rate) for name, one in planned.items()}
        made.seconds += sum(made.evidence.values())
        made.host_bytes = max(made.host_bytes, *(one.host_bytes for one in planned.values()))
    if session.memory.device_type == "cpu":
        stored = [
            p for p in session.base.read().model.parameters() if p.dtype != session.placement.dtype
        ]
        made.memory_bytes += resident + sum(p.nbytes for p in stored)
    return made


class _Enough(Exception):
    """The first pass has been timed."""


def _time_units(session: Session, units: list[Unit], todo: dict[str, list[str]]) -> float:
    runner = session.runner
    seconds = _timed(partial(runner.run, session.base, lambda engine: None))  # with the self-check
    opening: dict[str, float] = {}
    for name in {name for names in todo.values() for name in names}:
        source = session.checkpoints[name]
        if source.kind not in opening:  # and back: the base's next turn pays for the swap
            opening[source.kind] = _timed(partial(runner.run, source, lambda engine: None))
            if source.kind == "full":
                opening["base"] = _timed(partial(runner.run, session.base, lambda engine: None))
    largest = max(session.matrices, key=lambda matrix: matrix.size)
    q = torch.rand(largest.rows, largest.columns, device=session.placement.devices[0])
    one = min(_timed(lambda: shift.squared_norm(shift.level(q.clone()), None, 0)) for _ in range(3))
    closing = one * session.memory.target_size / session.protocol.sketch / largest.size
    rates: dict[tuple[str, int], float] = {}
    for unit in units:
        if (kind := (unit.metric, id(unit.corpus))) not in rates:
            rates[kind] = runner.run(session.base, partial(_seconds_a_token, session, unit))
        turns = Counter(session.checkpoints[name].kind for name in todo[unit.id])
        turns["base"] = not session.cache.has_arrays(unit.key)
        a_turn = unit.cost * rates[kind] * (1 if unit.metric == "ppl" else session.plan.parts)
        a_turn += 0 if unit.metric == "ppl" else closing
        seconds += sum(count * (a_turn + opening.get(k, 0)) for k, count in turns.items())
        if session.protocol.sketch > 1 and unit.metric != "ppl" and turns["base"]:
            seconds += rates[kind] * sum(map(tokens, pilot(unit.samples, session.protocol)))
    return seconds


def _seconds_a_token(session: Session, unit: Unit, engine: Engine) -> float:
    def stop(tokens: float) -> None:
        if engine.placed.device.type == "cuda":
            torch.cuda.synchronize()
        raise _Enough((time.monotonic() - started) / tokens)

    step = session.protocol.sketch * session.plan.parts
    rows = {m: None if step == 1 else torch.arange(0, m.rows, step) for m in session.matrices}
    windows = perplexity_windows(session, unit.samples) if unit.metric == "ppl" else []
    engine, started = replace(engine, advance=stop), time.monotonic()
    try:
        if unit.metric == "cofi":
            fisher(engine, unit.samples, rows, session.protocol)
        elif unit.metric == "chess":
            hessian(
                engine, unit.samples, rows, session.protocol, "", vocabulary(session.base.shape)
            )
        else:
            engine.nll(windows[1:] or windows)  # the first window alone scores every token
    except _Enough as enough:
        return float(enough.args[0])
    return 0.0


def _seconds_a_forward_token(session: Session, context: EvalContext) -> float:
    samples = session.subsets[0][:TIMED_SAMPLES]
    return min(_timed(partial(context.token_scores, samples)) for _ in range(2)) / tokens(samples)


def _timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started
