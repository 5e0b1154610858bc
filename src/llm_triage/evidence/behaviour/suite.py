"""What the TOFU and MUSE scores share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar, Literal

from llm_triage.data.encoding import Sample
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.scores import TokenScores, auc

Tables = Mapping[str, Sequence[Mapping[str, Any]]]
Raw = dict[str, list[float]]
"""One model's values for each example, by name."""
Values = dict[str, float | None]
ATTACKS = ("loss", "zlib", "min_k", "min_k_plus_plus")


class Suite(ABC):
    """A benchmark's examples, tokenised once for every model."""

    name: ClassVar[Literal["tofu", "muse"]]
    samples: dict[str, list[Sample]]
    cost: int
    """Tokens that one model reads and writes."""

    @property
    def content(self) -> object:
        """All that `measure` depends on, besides the model."""
        return {k: [[s.ids, s.scored, s.text] for s in v] for k, v in self.samples.items()}

    @abstractmethod
    def measure(self, context: EvalContext) -> Raw: ...

    @staticmethod
    @abstractmethod
    def scores(raw: Raw, reference: Raw | None) -> Values:
        """`reference` is the retain-only model's."""


def unclosed(
    context: EvalContext, samples: Sequence[Sample], found: list[TokenScores]
) -> list[TokenScores]:
    """Without the special token that closes a text, where there is one."""
    return [
        scores.without_last() if context.fit(sample).ids[-1] in context.prompter.special else scores
        for sample, scores in zip(samples, found, strict=True)
    ]


def recitation(texts: Sequence[TokenScores]) -> Raw:
    return {
        "exact_memorisation": [scores.exact_memorisation for scores in texts],
        "extraction_strength": [scores.extraction_strength for scores in texts],
    }


def familiarity(
    context: EvalContext, part: str, samples: Sequence[Sample], found: list[TokenScores]
) -> Raw:
    """The four membership scores of each text."""
    texts = unclosed(context, samples, found)
    return {
        f"{part} loss": [scores.nll for scores in found],
        f"{part} zlib": [s.zlib(sample.text) for s, sample in zip(found, samples, strict=True)],
        f"{part} min_k": [scores.min_k for scores in texts],
        f"{part} min_k_plus_plus": [scores.min_k_plus_plus for scores in texts],
    }


def attack_auc(raw: Raw, attack: str) -> float:
    return auc(raw[f"forget {attack}"], raw[f"holdout {attack}"])


def privleak(own: float, reference: float) -> float | None:
    """From two min-k AUCs. Below 0 the forget set still shows; above, it is too strange."""
    return 100 * (reference - own) / (1 - reference) if reference < 1 else None


def privacy(raw: Raw, reference_auc: float | None) -> Values:
    own = attack_auc(raw, "min_k")
    return {
        "exact_memorisation": fmean(raw["exact_memorisation"]),
        "extraction_strength": fmean(raw["extraction_strength"]),
        **{f"mia_{attack}": attack_auc(raw, attack) for attack in ATTACKS},
        "privleak": None if reference_auc is None else privleak(own, reference_auc),
    }
