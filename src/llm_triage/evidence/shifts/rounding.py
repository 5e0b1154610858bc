"""How much the run's dtype alone shifts the base model, measured before the long work."""

from __future__ import annotations

import math

from llm_triage.core.cache import key_of
from llm_triage.core.records import Notice
from llm_triage.curvature.rounding import rounding_shift
from llm_triage.errors import NumericalError
from llm_triage.evidence.shifts.units import Unit
from llm_triage.session.session import Session
from llm_triage.verdict.rule import ROUNDING_ALLOWANCE, WIDER_TYPE


def base_rounding(session: Session, units: list[Unit], keep: bool = True) -> float | None:
    """On the first CoFi unit's samples. None without one, or if that unit is going to fail."""
    unit = next((unit for unit in units if unit.metric == "cofi"), None)
    if unit is None:
        return None
    key = key_of(unit.key, "rounding")
    if (saved := session.cache.read(key)) is not None:
        return float(saved)
    try:
        found = session.runner.run(
            session.base, lambda e: rounding_shift(e, unit.samples, session.protocol)
        )
    except NumericalError:  # the unit will meet it too, and name the corpus
        return None
    if not math.isfinite(found):
        return None
    if keep:
        session.cache.write(key, found)
    return found


def on_rounding(session: Session, rounding: float | None) -> list[Notice]:
    if rounding is None or ROUNDING_ALLOWANCE * rounding < session.protocol.no_op_threshold:
        return []
    message = (
        f"In {session.protocol.dtype}, rounding alone shifts this model by about "
        f"{rounding:.2g}%, so a checkpoint that did nothing may not read as a no-op. "
        f"{WIDER_TYPE}"
    )
    return [Notice(code="noisy-dtype", message=message)]
