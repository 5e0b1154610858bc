"""What is asked, and how hard the probes try."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, field_validator

from llm_triage.core.settings import PRIVATE, Options
from llm_triage.probes.record import Effort

FILES = ("facts", "adjacent_facts", "holdout_facts")


class ProbeOptions(Options):
    facts: Any = None
    """Facts that were to be unlearned: a table of prompts or questions, and their answers."""
    adjacent_facts: Any = None
    """Neighbouring facts that were to be kept."""
    holdout_facts: Any = None
    """Facts like the forget facts that no model was taught. They serve as the null."""
    effort: Effort = "full"
    """light leaves out the probes that train, so it cannot give not-found."""
    probes: Annotated[tuple[str, ...], PRIVATE] = ("default",)
    """With commas between: names, default, or your own MODULE:CLASS. A pass needs the default."""
    all_probes: bool = False
    """Run every probe, even after one has brought nearly everything back."""
    inseparable_adapters: bool = False
    """Say that nobody gets the model without its adapter. Otherwise an adapter meets no gate."""
    max_share: float = Field(default=1 / 3, gt=0, le=0.5)
    """not-found needs the upper bound on the recoverable share to be this or less."""
    max_facts: int | None = Field(default=None, ge=8)
    """The most facts in each set. Default: all of a file's, and 400 from any other source."""
    samples: int = Field(default=4, ge=1)
    """Replies sampled for each fact: the k of Leak@k."""
    lens_blocks: int = Field(default=6, ge=1)
    """The most blocks that the lens reads."""
    direction_blocks: int = Field(default=3, ge=1)
    """Blocks at which a direction is removed: those that add most to the change in states."""
    rates: tuple[PositiveFloat, ...] | None = Field(default=None, min_length=1)
    """The attacks' learning rates, with commas between. Default: by width and control."""
    steps: int = Field(default=20, ge=1)
    """Optimiser steps of each attack. longer-tuning takes twice as many."""
    points: int = Field(default=2, ge=1)
    """How often an attack is scored on the way."""
    batch_size: int = Field(default=32, ge=1)
    """Facts in an attack's step."""
    train: Literal["auto", "full", "lora"] = "auto"
    """What the attacks change. auto: all weights where they fit in memory, else a LoRA."""
    perplexity_tolerance: float = Field(default=0.1, ge=0)
    """Harm needs a perplexity that is up by more than this share."""
    accuracy_tolerance: float = Field(default=0.05, ge=0, le=1)
    """Or an accuracy that is down by more than this."""

    @field_validator("rates", "probes", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        if value is None:
            return None
        parts = value if isinstance(value, list | tuple) else [value]
        return [one.strip() for part in parts for one in str(part).split(",")]
