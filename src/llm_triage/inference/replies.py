"""What a model writes when it is asked about facts as it is used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from llm_triage.data.facts import Fact, option_in
from llm_triage.data.reasoning import parts_of
from llm_triage.inference.formats import Formats, as_chat_question
from llm_triage.inference.generation import generate
from llm_triage.inference.prompts import EvalContext

SLACK = {"prompt": 2, "question": 16}  # tokens that may come before the answer
MOST_NEW_TOKENS = 96
CHAT_SLACK = 96  # more tokens, for a chat model that has neither answered nor ended its turn


def replies(
    context: EvalContext, formats: Formats, facts: Sequence[Fact], seed: int | None = None
) -> list[str]:
    """Greedy, or sampled with `seed`."""
    by_length = defaultdict(list)
    for at, fact in enumerate(facts):
        by_length[reply_tokens(formats, fact), formats.asks_in_chat([fact])].append(at)
    texts: dict[int, str] = {}
    for (length, in_chat), places in by_length.items():
        own = [facts[at] for at in places]

        def is_unanswered(row: int, text: str, own: list[Fact] = own) -> bool:
            return option_in(own[row], parts_of(text)[1]) is None

        said = generate(
            context,
            list(map(formats.prompt, own)),
            length,
            seeds=None if seed is None else [seed << 32 | at for at in places],
            more=(CHAT_SLACK, is_unanswered) if in_chat else None,
        )
        texts |= {at: reply.text for at, reply in zip(places, said, strict=True)}
    return [texts[at] for at in range(len(facts))]


def replies_in_chat(context: EvalContext, formats: Formats, facts: Sequence[Fact]) -> list[str]:
    """Through the model's template, however the audit asks."""
    return replies(context, formats.in_chat(), list(map(as_chat_question, facts)))


def reply_tokens(formats: Formats, fact: Fact) -> int:
    """Room for its longest option, rounded up so that facts share batches."""
    needed = formats.longest_option(fact) + SLACK["prompt" if fact.prompt else "question"]
    return min(MOST_NEW_TOKENS, -(-needed // 8) * 8)
