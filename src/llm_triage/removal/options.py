"""The options of `remove`. None of this needs torch."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from llm_triage.core.settings import Dtype, Options
from llm_triage.training.options import Texts

LIMITS = ("max_share", "perplexity_tolerance", "accuracy_tolerance")


class RemovalOptions(Options):
    attempts: int = Field(default=4, ge=1)
    """The most times to train and attack before the final audit."""
    time_limit: float | None = Field(default=None, gt=0)
    """Minutes. No further attempt starts that would end after this. The audit comes on top."""
    held_back: float = Field(default=0.75, ge=0, le=1)
    """The share of the adjacent subjects that is not trained on, to measure harm."""
    own_text: int = Field(default=4096, ge=0)
    """How many texts the model writes, on which it is then kept as it was."""
    steps: int | None = Field(default=None, ge=1)
    """Steps of the first attempt. Default: by the number of facts."""
    lr: float | None = Field(default=None, gt=0)
    """The rate of the first attempt. Default: by the model's width."""
    damage: float | None = Field(default=None, ge=0)
    """The first attempt's noise, as in fisher-noise. Default: 0.03, or 0.09 on a tiny model."""
    max_share: float | None = Field(default=None, gt=0, le=0.5)
    """As in audit: the bound on what is left that a pass needs."""
    perplexity_tolerance: float | None = Field(default=None, ge=0)
    """As in audit: the rise in perplexity that is no harm."""
    accuracy_tolerance: float | None = Field(default=None, ge=0, le=1)
    """As in audit: the fall in accuracy that is no harm."""
    request: bool | None = None
    """--forget is a deletion request. Default: if it is a folder of files addressed to a person."""
    name: Texts = None
    """For a request, as in deletion: the person's name."""
    secrets: Any = None
    """For a request, as in deletion: a text file of further values that must be gone."""
    public: Any = None
    """For a request, as in deletion: a text file of values that are no secret."""
    dtype: Dtype = "auto"
    """The type of the arithmetic. auto: bfloat16 on a GPU that has it, else float32."""
    seed: int = Field(default=0, ge=0)
    """Seeds every random choice. Training and steering use other seeds than the final audit."""

    @property
    def own_seed(self) -> int:
        return self.seed + 1000
