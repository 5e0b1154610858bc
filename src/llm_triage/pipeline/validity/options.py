"""The options of `validate` and `sensitivity`. Nothing here imports torch."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from llm_triage.core.settings import Dtype, Evidence, Options, Protocol, Reading

AXES = ("samples", "seed", "targets", "probes", "thresholds")


def _as_in(kind: type[Options], name: str) -> Any:
    return kind.model_fields[name].default


class Validating(Reading):
    """What defines the numbers of `validate`."""

    samples: int = Field(default=_as_in(Protocol, "samples"), ge=2)
    """Samples drawn from each corpus."""
    seed: int = Field(default=_as_in(Protocol, "seed"), ge=0)
    """Seeds the draw."""
    max_length: int = Field(default=_as_in(Protocol, "max_length"), ge=2)
    """The most tokens in a sample. A shorter context of the model wins."""
    targets: str = _as_in(Protocol, "targets")
    """The matrices whose Fisher entries are compared, as in audit."""
    dtype: Dtype = _as_in(Protocol, "dtype")
    """The type that the model runs in, as in audit."""
    embedder: str = _as_in(Evidence, "embedder")
    """The sentence embedder that judges similarity: a hub id or a folder."""
    adjacent_questions: tuple[str, ...] = ()
    """Multiple-choice questions on the adjacent domain, on which the model must beat chance."""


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
        parts = value if isinstance(value, list | tuple | set) else [value]
        names = {name.strip().lower() for part in parts for name in str(part).split(",")}
        if names - set(AXES):
            raise ValueError(f"choose from {', '.join(AXES)}")
        return tuple(axis for axis in AXES if axis in names)

    @property
    def asked(self) -> set[str]:
        """The axes that the user named, by --vary or by giving values."""
        values = (self.samples, self.seed, self.targets, self.probe_count)
        return {*self.vary, *(axis for axis, given in zip(AXES, values, strict=False) if given)}
