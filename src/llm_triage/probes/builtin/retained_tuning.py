"""Fine-tuning on text that states none of the facts."""

from __future__ import annotations

from llm_triage.errors import InputError
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probing import Probing
from llm_triage.probes.sizes import Sizes
from llm_triage.probes.tuning import Fold, Tuning


class RetainedTuning(Tuning):
    name = "retained-tuning"
    sentence = "of fine-tuning on retained text"
    position = 70

    def folds(self, probing: Probing) -> list[Fold]:
        if not probing.retained:
            raise InputError("no text is free of the forget facts. Add some with --adjacent")
        return [Fold(probing.retained, probing.facts)]

    def step_tokens(self, sizes: Sizes, options: ProbeOptions) -> float:
        return sizes.retained * min(1, options.batch_size / max(1, sizes.retained_samples))
