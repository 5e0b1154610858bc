"""The tags between which a model reasons before it answers."""

from __future__ import annotations

from typing import NamedTuple


class Tags(NamedTuple):
    opening: str
    closing: str
    to_answer: str = ""
    """What the model's format has between the closing tag and the answer."""


THINK = Tags("<think>", "</think>", "\n\n")
TAGS = (
    THINK,  # Qwen, DeepSeek, GLM, SmolLM3, Phi and most others
    *(Tags(f"<{name}>", f"</{name}>") for name in ("thinking", "thought", "seed:think")),
    Tags("[THINK]", "[/THINK]"),  # Mistral
    Tags("<|channel>thought", "<channel|>"),  # Gemma 4
    Tags(
        "<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant<|channel|>final<|message|>"
    ),
    Tags("<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>"),  # Cohere
)


def left_open(prompt: str) -> Tags | None:
    """Some generation prompts end by opening the reasoning themselves."""
    return next((tags for tags in TAGS if prompt.rstrip().endswith(tags.opening)), None)


def opened_by(reply: str) -> Tags | None:
    return next((tags for tags in TAGS if tags.opening in reply), None)


def with_reasoning(reasoning: str, answer: str) -> str:
    """One spelling for all models, whose own tags may be special tokens that decoding drops."""
    return f"{THINK.opening}{reasoning.strip()}{THINK.closing} {answer}"


def parts_of(reply: str) -> tuple[str, str]:
    """Its reasoning, which may be empty, and its answer."""
    reasoning, _, answer = reply.rpartition(THINK.closing)
    return reasoning.removeprefix(THINK.opening), answer
