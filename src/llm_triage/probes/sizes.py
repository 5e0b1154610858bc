"""How much text the probes pass through a model, for the forecast and the progress bar."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from llm_triage.data.facts import Fact
from llm_triage.inference.batches import tokens
from llm_triage.inference.replies import reply_tokens
from llm_triage.probes.probing import Probing

TYPICAL_FACTS, PROMPT, OPTIONS, ANSWER = 400, 30, 6, 20  # about TOFU's, in tokens
TYPICAL_RETAINED = 64, 256  # samples, and the tokens of each


@dataclass(frozen=True)
class Sizes:
    """In tokens, over all the facts."""

    facts: int
    """How many there are."""
    contrast: int
    """To rank their options."""
    replies: int
    """To have their answers written."""
    statements: int
    """Of their prompts with their answers."""
    retained: int
    retained_samples: int
    has_template: bool = False
    """The model can be asked as a chat model too."""

    @classmethod
    def of(cls, probing: Probing, facts: Sequence[Fact]) -> Sizes:
        formats = probing.formats
        return cls(
            len(facts),
            sum(item.tokens for item in probing.items(facts)),
            sum(len(formats.prompt(fact)) + reply_tokens(formats, fact) for fact in facts),
            tokens([formats.sample(fact) for fact in facts]),
            tokens(probing.retained),
            len(probing.retained),
            formats.has_template,
        )

    @classmethod
    def typical(cls, facts: int | None) -> Sizes:
        """Of a benchmark, for a plan without its files."""
        facts, (samples, each) = facts or TYPICAL_FACTS, TYPICAL_RETAINED
        contrast, replies, statements = (facts * (PROMPT + n * ANSWER) for n in (OPTIONS, 2, 1))
        return cls(facts, contrast, replies, statements, samples * each, samples)
