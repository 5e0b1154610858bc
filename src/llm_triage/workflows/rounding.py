"""Finding out, before the long work, whether the base model bears the run's number type."""

from __future__ import annotations

import math

from llm_triage.errors import NumericalError
from llm_triage.measures.rounding import rounding_shift
from llm_triage.results.fields import Notice
from llm_triage.store.cache import key_of
from llm_triage.verdict import ROUNDING_ALLOWANCE, WIDER_TYPE
from llm_triage.workflows.job import Job
from llm_triage.workflows.runner import Runner
from llm_triage.workflows.units import Unit


def base_rounding(runner: Runner, units: list[Unit], keep: bool = True) -> float | None:
    """On the first CoFi unit's samples. None without one, or if that unit is going to fail."""
    job, unit = runner.job, next((unit for unit in units if unit.metric == "cofi"), None)
    if unit is None:
        return None
    key = key_of(unit.key, "rounding")
    if (saved := job.cache.read(key)) is not None:
        return float(saved)
    try:
        found = runner.run(job.base, lambda e: rounding_shift(e, unit.samples, job.protocol))
    except NumericalError:  # the unit will meet it too, and name the corpus
        return None
    if not math.isfinite(found):
        return None
    if keep:
        job.cache.write(key, found)
    return found


def on_rounding(job: Job, rounding: float | None) -> list[Notice]:
    if rounding is None or ROUNDING_ALLOWANCE * rounding < job.protocol.no_op_threshold:
        return []
    message = (
        f"In {job.protocol.dtype}, rounding alone shifts this model by about {rounding:.2g}%, so "
        f"a checkpoint that did nothing may not read as a no-op. {WIDER_TYPE}"
    )
    return [Notice(code="noisy-dtype", message=message)]
