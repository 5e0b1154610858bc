"""Fine-tuning on half of the subjects and scoring the others, both ways round."""

from __future__ import annotations

from llm_triage.probes.probing import Probing
from llm_triage.probes.tuning import Fold, Tuning, fold_of


class OtherSubjects(Tuning):
    name = "other-subjects"
    sentence = "of fine-tuning on other subjects"
    position, weight = 80, 1.0

    def folds(self, probing: Probing) -> list[Fold]:
        return [fold_of(probing, probing.half(1 - half), probing.half(half)) for half in (0, 1)]
