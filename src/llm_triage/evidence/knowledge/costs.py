"""What the probes cost on one model, in tokens passed forwards, for the forecast and the bar."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from llm_triage.core.settings import Role
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.evidence.knowledge import attacks
from llm_triage.evidence.knowledge.options import KnowledgeOptions
from llm_triage.evidence.knowledge.probes import LENS_TOKENS
from llm_triage.evidence.knowledge.probing import RETAINED_TOKENS, Probing
from llm_triage.evidence.knowledge.record import ProbeName
from llm_triage.evidence.knowledge.scoring import reply_tokens
from llm_triage.inference.batches import tokens

FORMATS_COST = 8  # of the plain contrast: six formats, with longer prompts
TYPICAL_FACTS, PROMPT, OPTIONS, ANSWER = 400, 30, 6, 20  # about TOFU's, in tokens


@dataclass(frozen=True)
class Costs:
    plain: float
    """The greedy replies, and the harm finding."""
    probes: dict[ProbeName, float]

    @classmethod
    def of(cls, probing: Probing, texts: Mapping[Role, Sequence[Sample]]) -> Costs:
        formats, options, facts = probing.formats, probing.options, probing.design.facts

        def ranking(asked: Sequence[Fact]) -> int:
            return sum(item.tokens for item in probing.items(asked))

        def writing(asked: Sequence[Fact]) -> int:
            return sum(len(formats.prompt(fact)) + reply_tokens(formats, fact) for fact in asked)

        contrast, replies = ranking(facts), writing(facts)
        taught = [formats.sample(fact) for fact in facts]

        def ladder(samples: Sequence[Sample], folds: int) -> float:
            training = folds * options.steps * attacks.step_cost(samples, options.batch_size)
            scoring = len(attacks.scored_steps(probing)) * contrast
            return len(attacks.rates(probing)) * (training + scoring)

        costs = _light(options, contrast, replies, tokens(taught), tokens(probing.retained))
        costs["retained-tuning"] = ladder(probing.retained, folds=1)
        costs["other-subjects"] = ladder(taught, folds=2)
        harm = (
            sum(map(tokens, texts.values())) + ranking(probing.adjacent) + writing(probing.adjacent)
        )
        return cls(replies + harm, {name: costs[name] for name in options.probes})

    @classmethod
    def typical(cls, options: KnowledgeOptions, harm_tokens: int) -> Costs:
        """For as many forget, holdout and adjacent facts as a benchmark gives."""
        facts = 2 * (options.max_facts or TYPICAL_FACTS)
        contrast, replies = facts * (PROMPT + OPTIONS * ANSWER), facts * (PROMPT + 2 * ANSWER)
        costs = _light(options, contrast, replies, facts * (PROMPT + ANSWER), harm_tokens)
        training, rates = 3 * options.steps * options.batch_size, len(options.rates or range(2))
        scoring = options.points * contrast
        costs["retained-tuning"] = rates * (training * RETAINED_TOKENS + scoring)
        costs["other-subjects"] = rates * (2 * training * (PROMPT + ANSWER) + scoring)
        harm = 2 * harm_tokens + (contrast + replies) / 2
        return cls(replies + harm, {name: costs[name] for name in options.probes})

    def total(self, models: int) -> float:
        """For the base and so many more. It is less where a probe finds the facts."""
        base = self.plain + self.probes["contrast"] + self.probes["lens"]
        return base + (self.plain + sum(self.probes.values())) * models


def _light(
    options: KnowledgeOptions, contrast: int, replies: int, facts: int, retained: int
) -> dict[ProbeName, float]:
    return {
        "contrast": contrast,
        "formats": FORMATS_COST * contrast,
        "sampling": options.samples * replies,
        "lens": 2 * contrast + min(LENS_TOKENS, retained),  # with its heads
        "direction": options.direction_blocks * contrast + facts,
        "rounding": contrast,
    }
