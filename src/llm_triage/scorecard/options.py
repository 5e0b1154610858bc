"""What `ground-truth` builds and scores. None of this needs torch."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, ValidationInfo, field_validator

from llm_triage.core.settings import Options, suggestion
from llm_triage.evidence.knowledge.record import Effort
from llm_triage.known_truth.options import DEVELOPMENT_SEED, HELD_OUT_KINDS, TRUTHS, TWIN

Split = Literal["development", "new-kind", "new-seed", "new-kind-and-seed"]
PEERS = ("outputs", "chess", "drift", "depth", "concepts", "connectivity")


def split_of(kind: str, seed: int) -> Split:
    new_kind = kind.removeprefix(f"{TWIN}-") in HELD_OUT_KINDS
    if seed == DEVELOPMENT_SEED:
        return "new-kind" if new_kind else "development"
    return "new-kind-and-seed" if new_kind else "new-seed"


class Grid(Options):
    """A later call can add to it."""

    seeds: tuple[NonNegativeInt, ...] = Field(default=(1, 2, 3), min_length=1)
    """With commas between. Each has facts and a base of its own. 0 was used in development."""
    kinds: tuple[str, ...] = Field(default=tuple(TRUTHS), min_length=1)
    """The checkpoints of each seed, with commas between."""
    peers: tuple[str, ...] = PEERS
    """The measures beside the finding, CoFi and the class, with commas between, or none. outputs:
    accuracy, ROUGE, truth ratio, Min-K and extraction strength."""
    effort: Effort = "full"
    """The knowledge finding's. light leaves out the two probes that train."""
    all_probes: bool = True
    """Run and score every probe. Without it, they stop at the first that finds the facts."""
    samples: int = Field(default=8, ge=1)
    """Documents of each corpus behind CoFi, CHess and the other measures that read text."""

    @field_validator("seeds", "kinds", "peers", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> list[str]:
        parts = value if isinstance(value, list | tuple | range) else [value]
        names = (name.strip() for part in parts for name in str(part).split(","))
        return [name for name in names if name not in ("", "none")]

    @field_validator("seeds", "kinds", "peers")
    @classmethod
    def _known_and_once(cls, names: tuple[Any, ...], info: ValidationInfo) -> tuple[Any, ...]:
        choices = {"kinds": list(TRUTHS), "peers": list(PEERS)}.get(str(info.field_name))
        for name in names:
            if choices and name not in choices:
                raise ValueError(f"there is no {name!r}. {suggestion(name, choices)}")
        return tuple(dict.fromkeys(names))
