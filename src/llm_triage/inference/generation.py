"""Greedy or sampled continuations, and how near they come to the true text."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from llm_triage.errors import import_extra
from llm_triage.inference.batches import in_passes
from llm_triage.inference.hooks import setting
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.devices import without_cudnn_attention

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")
"""In scripts that put no space between words, each character stands for one."""
LAST_LATIN = "\u036f"

# --batch-tokens counts tokens with all their activations. Generation keeps keys and values only.
CACHED_PER_HELD = 8
STOP_TOKENS = 12  # enough to spell any stop


@cache
def rouge_scorer() -> Any:
    module = import_extra("rouge_score.rouge_scorer", "behaviour")
    return module.RougeScorer(["rougeL"], use_stemmer=True)


def rouge_l(said: str, truth: str, kind: Literal["recall", "fmeasure"]) -> float:
    """The longest common run of stemmed words, gaps allowed: over the truth's length, or as F1."""
    if is_beyond_latin(truth):  # rouge-score reads a to z and digits, so spell words as numbers
        truth, said = (WORD.sub(_as_number, text.casefold()) for text in (truth, said))
    return float(getattr(rouge_scorer().score(truth, said)["rougeL"], kind))


def is_beyond_latin(text: str) -> bool:
    return any(c.isalnum() and c > LAST_LATIN and not "\u1e00" <= c <= "\u1eff" for c in text)


def _as_number(word: re.Match[str]) -> str:
    return f" {word[0] if word[0].isascii() else int.from_bytes(word[0].encode()[:400])} "


def complete(
    context: EvalContext,
    prompts: Sequence[Sequence[int]],
    new_tokens: int,
    stops: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
) -> list[str]:
    """Each prompt's continuation, up to an EOS or the first of `stops`.

    With a seed for each prompt, it is sampled at temperature 1, the same in any batch.
    """
    new_tokens, kept = min(new_tokens, context.room // 2), len(context.prompter.bos)
    most = context.room - new_tokens
    cut = [[*p[:kept], *p[kept + max(0, len(p) - most) :]] for p in prompts]
    budget = CACHED_PER_HELD * context.batch_tokens

    def cost(batch: list[int]) -> int:
        longest, shortest = len(cut[batch[0]]), len(cut[batch[-1]])
        # PEFT drops position ids, so padding would move the text away from its virtual tokens.
        apart = context.placed.virtual_tokens and longest != shortest
        return budget + 1 if apart else len(batch) * (longest + new_tokens)

    texts: dict[int, str] = {}
    for batch in in_passes(sorted(range(len(cut)), key=lambda at: -len(cut[at])), cost, budget):
        samplers = [] if seeds is None else [_sampler([seeds[at] for at in batch])]
        said = _generate(context, [cut[at] for at in batch], new_tokens, stops, samplers)
        texts |= dict(zip(batch, said, strict=True))
        context.advance(sum(len(prompts[at]) + new_tokens for at in batch))
    return [texts[at] for at in range(len(cut))]


def _sampler(seeds: list[int]) -> Callable[[Tensor, Tensor], Tensor]:
    """Draws each row's token from that row's own generator, and makes it the greedy choice."""
    generators = [random.Random(seed) for seed in seeds]

    def draw(so_far: Tensor, logits: Tensor) -> Tensor:
        totals = logits.softmax(-1).cumsum(-1)  # [B, V]
        uniform = totals.new_tensor([[generator.random()] for generator in generators])
        drawn = torch.searchsorted(totals, uniform * totals[:, -1:])
        return torch.zeros_like(logits).scatter_(1, drawn.clamp(max=logits.shape[1] - 1), 1)

    return draw


def _generate(
    context: EvalContext,
    prompts: list[list[int]],
    new_tokens: int,
    stops: Sequence[str],
    samplers: list[Any],
) -> list[str]:
    placed, prompter = context.placed, context.prompter
    own = placed.model.generation_config.eos_token_id
    listed = [prompter.tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])]
    ends = [token for token in listed if token is not None]
    pad, width = ends[0] if ends else 0, max(map(len, prompts))
    ids = torch.tensor([[pad] * (width - len(p)) + p for p in prompts], device=placed.device)
    mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts]).to(ids)

    def has_stopped(so_far: Tensor, scores: Tensor, **options: Any) -> Tensor:
        tails = map(prompter.decode, so_far[:, width:][:, -STOP_TOKENS:].tolist())
        return torch.tensor([any(s in tail for s in stops) for tail in tails], device=ids.device)

    # In place of the model's own, whose sampling and penalties would otherwise fill the gaps.
    greedy = GenerationConfig(
        do_sample=False,
        max_new_tokens=new_tokens,
        eos_token_id=ends or None,
        pad_token_id=pad,
        use_cache=True,
    )
    with (
        torch.no_grad(),
        without_cudnn_attention(),
        setting(placed.model, "generation_config", greedy),
    ):
        rows = placed.runner.generate(
            input_ids=ids,
            attention_mask=mask,
            logits_processor=LogitsProcessorList(samplers),
            stopping_criteria=[has_stopped] if stops else None,
        )
    texts = []
    for row in rows[:, width:].tolist():
        text = prompter.decode(row[: next((t for t, i in enumerate(row) if i in ends), len(row))])
        texts.append(text[: min([text.find(s) for s in stops if s in text], default=len(text))])
    return texts
