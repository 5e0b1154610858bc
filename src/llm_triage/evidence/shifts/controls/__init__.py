"""The shifts that rounding, random updates and true removal give on this model."""

from pydantic import Field

from llm_triage.core.settings import Options
from llm_triage.evidence.kind import Kind


class ControlOptions(Options):
    draws: int = Field(default=3, ge=2)
    """Random updates for each checkpoint. Each costs as much as a checkpoint's CoFi."""


KIND = Kind(
    name="controls",
    position=100,
    help="Measure the numerical floor, and random updates of each checkpoint's own size.",
    options=ControlOptions,
    fields=("controls",),
    run_fields=("floor", "reference"),
    implied_by=("reference",),
    aliases={"control_draws": "draws"},
    warnings=("no-random-control",),
    needs=("shifts",),
    hints={
        "floor": "--controls",
        "random": "--controls, and a checkpoint that moved its weights",
        "like_random": "more --control-draws",
        "reference": "--reference",
    },
)
