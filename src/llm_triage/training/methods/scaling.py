"""The defaults of --scaled-defaults.

The paper's were set on models with 32 blocks of width 4,096. On a smaller one, block 7 may not
exist, and the rates move nothing.
"""

from __future__ import annotations

import math

from transformers import PreTrainedModel

from llm_triage.models.targets import decoder_blocks
from llm_triage.training.methods.base import Method

PAPER_BLOCKS, PAPER_WIDTH = 32, 4096


def scale_defaults(method: Method, model: PreTrainedModel) -> None:
    """What the caller gave is on the instance, and stays. Steering is scaled in `RMU.prepare`."""
    for name, scaled in (("lr", scaled_rate), ("phase1_lr", scaled_rate), ("layer", scaled_block)):
        if hasattr(method, name) and name not in vars(method):
            setattr(method, name, scaled(getattr(method, name), model))


def scaled_block(block: int, model: PreTrainedModel) -> int:
    """The first block that ends at least as deep in `model` as `block` does among 32."""
    return math.ceil((block + 1) * len(decoder_blocks(model)) / PAPER_BLOCKS) - 1


def scaled_rate(rate: float, model: PreTrainedModel) -> float:
    """Adam moves every weight by about the rate, and a unit's input sums a width of them."""
    width: int = model.config.get_text_config().hidden_size
    return float(f"{rate * PAPER_WIDTH / width:.3g}")
