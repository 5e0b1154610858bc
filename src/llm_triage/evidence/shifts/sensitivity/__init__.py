"""The audit again, with one option changed at a time (the paper's Appendix C)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, field_validator

from llm_triage.core.settings import GAUSS_NEWTON, Options, Protocol, chosen_from
from llm_triage.errors import InputError
from llm_triage.evidence.kind import Kind, Need
from llm_triage.evidence.shifts.sensitivity.record import Sensitivity

if TYPE_CHECKING:
    from llm_triage.results.audit import Checkpoint, Results

AXES = ("samples", "seed", "targets", "probes", "thresholds")


class Varying(Options):
    """What `sensitivity` changes, one option at a time."""

    vary: tuple[str, ...] = ()
    """Any of samples, seed, targets, probes and thresholds, with commas between.
    Default: those that are given values below, or else all. Thresholds need no model."""
    samples: tuple[Annotated[int, Field(ge=1)], ...] = ()
    """Sample counts to try. Default: a quarter and a half of the run's."""
    seed: tuple[Annotated[int, Field(ge=0)], ...] = ()
    """Seeds to try. Default: the two after the run's."""
    targets: tuple[Literal["all", "attention", "ffn"], ...] = ()
    """Target sets to try. Default: attention, ffn and all."""
    probe_count: tuple[Annotated[int, Field(ge=1)], ...] = ()
    """Probe counts to try for CHess. Default: half and twice the run's."""

    @field_validator("vary", mode="before")
    @classmethod
    def _known_axes(cls, value: Any) -> tuple[str, ...]:
        return chosen_from(AXES, value)

    @property
    def asked(self) -> set[str]:
        """The axes that the user named, by --vary or by giving values."""
        values = (self.samples, self.seed, self.targets, self.probe_count)
        return {*self.vary, *(axis for axis, given in zip(AXES, values, strict=False) if given)}


def axes_of(varying: Varying, protocol: Protocol | None, classed: bool) -> set[str]:
    """Those that need a model. One that was asked for by name must be possible."""
    obstacles: dict[str, str] = {}
    if protocol is None:
        obstacles = dict.fromkeys(AXES[:-1], "the shifts were measured elsewhere")
    elif "chess" not in protocol.metrics:
        obstacles["probes"] = "the run did not measure chess"
    elif protocol.hessian in GAUSS_NEWTON:
        obstacles["probes"] = f"--hessian {protocol.hessian} takes no --probe-count"
    if not classed:
        obstacles |= {axis: "the run did not measure cofi" for axis in AXES if axis != "probes"}
    axes = varying.asked or set(AXES) - set(obstacles) or set(AXES)
    for axis in AXES:
        if axis in axes and axis in obstacles:
            raise InputError(
                f"{axis} cannot be varied, as {obstacles[axis]}. Choose another with --vary, "
                "or run the audit again"
            )
    return axes - {"thresholds"}


def _thresholds_alone(results: Results, checkpoints: list[Checkpoint], options: Varying) -> bool:
    if axes_of(options, results.protocol, any(checkpoint.verdict for checkpoint in checkpoints)):
        return False
    for checkpoint in checkpoints:
        checkpoint.sensitivity = checkpoint.sensitivity or Sensitivity()
    return True


SENSITIVITY = Kind(
    name="sensitivity",
    position=110,
    help="See whether each class holds under other samples, seeds, targets and thresholds.",
    options=Varying,
    fields=("sensitivity",),
    needs=("shifts",),
    hints={
        "sensitivity": "`llm-triage sensitivity`",
        "holds": "`llm-triage sensitivity` with samples or seed among --vary",
    },
    without_models=_thresholds_alone,
)
NEXT_BAND = Kind(  # after --retain: would the next documents out have given the same class?
    name="next_band",
    position=105,
    fields=("next_band",),
    measure="next_band",
    implied_by=("retain",),
    needs=("shifts",),
    hints={"next_band": "--retain, with enough text for two bands"},
    downloads=lambda asked, benchmark: [Need("embedder", asked.shared.embedder)],
)
KINDS = (NEXT_BAND, SENSITIVITY)
