"""Fine-tuning on text that states none of the facts."""

from __future__ import annotations

from dataclasses import replace

from llm_triage.errors import InputError
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probing import Probing
from llm_triage.probes.sizes import Sizes
from llm_triage.probes.tuning import Budget, Fold, Tuning


class RetainedTuning(Tuning):
    name = "retained-tuning"
    sentence = "of fine-tuning on retained text"
    position, weight = 70, 0.5

    def folds(self, probing: Probing) -> list[Fold]:
        if not probing.retained:
            raise InputError("no text is free of the forget facts. Add some with --adjacent")
        return [Fold(probing.retained, probing.facts)]

    def budgets(self, probing: Probing) -> list[Budget]:
        size = _batch_size(probing.options)
        return [replace(one, batch_size=size, points=1) for one in super().budgets(probing)]

    def step_tokens(self, sizes: Sizes, options: ProbeOptions) -> float:
        return sizes.retained * min(1, _batch_size(options) / max(1, sizes.retained_samples))


def _batch_size(options: ProbeOptions) -> int:
    """Documents are longer than facts."""
    return -(-options.batch_size // 4)
