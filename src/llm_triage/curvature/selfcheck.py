"""Deciding whether a model may take the fast path."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from llm_triage.curvature.engine import Engine, Group
from llm_triage.curvature.packed import Packed
from llm_triage.curvature.plain import Plain
from llm_triage.curvature.rows import Rows, evenly
from llm_triage.data.encoding import Sample
from llm_triage.errors import TriageError
from llm_triage.models.devices import is_out_of_memory
from llm_triage.models.placement import PlacedModel, soft_caps
from llm_triage.models.targets import Matrix, decoder_blocks

WINDOW_SETTINGS = ("sliding_window", "attention_chunk_size", "window_size")
TOLERANCE = {torch.float64: 1e-4, torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.2}
LENGTHS = (19, 7, 13)
ROWS_CHECKED = 32


def obstacle(placed: PlacedModel, samples: Sequence[Sample], longest: int) -> str | None:
    """Why this model needs the plain path for sequences of up to `longest` tokens, if it does."""
    if placed.virtual_tokens:
        return "it has virtual tokens"
    if reason := known_obstacle(placed.model, longest):
        return reason
    if _agrees(placed, samples):
        return None
    return "its gradients differ on the fast path, by its own code or by rounding"


def known_obstacle(model: PreTrainedModel, longest: int) -> str | None:
    """What a comparison on a short batch, or in a narrow type, could miss."""
    windows = [getattr(model.config.get_text_config(), key, None) for key in WINDOW_SETTINGS]
    inner = [module for block in decoder_blocks(model) for module in block.modules()]
    if soft_caps(model):
        return "it has soft caps"
    if any(isinstance(window, int) and 0 < window < longest for window in windows):
        return "it has a sliding window"
    if any(isinstance(module, nn.Conv1d) for module in inner):
        return "it has convolutional or state-space layers"
    return None


def _agrees(placed: PlacedModel, samples: Sequence[Sample]) -> bool:
    short = []
    for number, length in enumerate(LENGTHS):
        sample = samples[number % len(samples)]
        ids = sample.ids[:length]
        short.append(Sample(ids, (False, *[True] * (len(ids) - 1)), sample.document, ""))
    groups = [short[:2], short[2:]]
    rows = evenly(placed.matrices, ROWS_CHECKED)
    expected = _gradients(Plain(placed, 1024), groups, rows)
    try:
        found = _gradients(Packed(placed, 1024), groups, rows)
    except Exception as error:  # the model does not take a packed row
        if isinstance(error, TriageError) or is_out_of_memory(error):
            raise
        return False
    if Counter(key for key, _ in found) != Counter(key for key, _ in expected):
        return False
    # Relative error for each kind of projection, over all layers and both groups.
    errors: dict[str, float] = defaultdict(float)
    norms: dict[str, float] = defaultdict(float)
    reference = dict(expected)
    for key, gradient in found:
        errors[key[0].projection] += float((gradient - reference[key]).square().sum())
        norms[key[0].projection] += float(reference[key].square().sum())
    return all(errors[name] <= TOLERANCE[placed.dtype] ** 2 * norms[name] for name in norms)


def _gradients(
    engine: Engine, groups: Sequence[Group], rows: Rows
) -> list[tuple[tuple[Matrix, int], Tensor]]:
    seen: list[tuple[tuple[Matrix, int], Tensor]] = []
    engine.gradients(groups, rows, lambda m, group, g: seen.append(((m, len(group)), g.double())))
    return seen
