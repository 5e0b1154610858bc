"""Greedy or sampled continuations, and how near they come to the true text."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from llm_triage.data.reasoning import left_open, opened_by, with_reasoning
from llm_triage.errors import import_extra
from llm_triage.inference.batches import in_passes, inputs
from llm_triage.inference.hooks import logits_at, setting
from llm_triage.inference.passes import check_causal, read_positions, rope_switch
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.selfcheck import first_that_agrees, some_tokens
from llm_triage.models.devices import without_cudnn_attention
from llm_triage.models.placement import PlacedModel

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")
"""In scripts that put no space between words, each character stands for one."""
LAST_LATIN = "\u036f"

# --batch-tokens counts tokens with all their activations. Generation keeps keys and values only.
CACHED_PER_HELD = 8
STOP_TOKENS = 16  # enough to spell any stop
REASONING_TOKENS = 1024
CHECKED_PROMPT, CHECKED_STEPS = 16, 4  # tokens

Way = Literal["padded", "equal lengths", "no cache"]
"""Of generating a batch, the fastest first."""
Choose = Callable[[Tensor], Tensor]
"""[B, V] logits -> [B] next tokens."""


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


@dataclass
class Reply:
    """One prompt's continuation so far."""

    prompt: Sequence[int]
    seed: int | None
    ids: list[int] = field(default_factory=list)
    """After any reasoning."""
    reasoning: str | None = None
    ended: bool = False
    """By an EOS."""
    text: str = ""
    """With its reasoning, as `data.reasoning` spells it."""


def complete(
    context: EvalContext,
    prompts: Sequence[Sequence[int]],
    new_tokens: int,
    stops: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
) -> list[str]:
    """The texts of `generate`."""
    return [reply.text for reply in generate(context, prompts, new_tokens, stops, seeds)]


def generate(
    context: EvalContext,
    prompts: Sequence[Sequence[int]],
    new_tokens: int,
    stops: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    more: tuple[int, Callable[[int, str], bool]] | None = None,
) -> list[Reply]:
    """Each prompt's continuation, up to an EOS or the first of `stops`.

    With a seed for each prompt, it is sampled at temperature 1, the same in any batch. Neither
    `new_tokens` nor `stops` apply to a model's reasoning. `more` is further tokens for a reply
    that was cut off, and whether it needs them, by its place and its text.
    """
    said = [Reply(prompt, seeds[at] if seeds else None) for at, prompt in enumerate(prompts)]

    def spell() -> None:
        for reply in said:
            text = context.prompter.decode(reply.ids)
            text = text if reply.reasoning is None else text.lstrip()
            text = text[: min([text.find(s) for s in stops if s in text], default=len(text))]
            reply.text = text if reply.reasoning is None else with_reasoning(reply.reasoning, text)

    _extend(context, said, new_tokens, stops)
    _extend(context, _reason(context, said), new_tokens)
    spell()
    if more:
        cut_off = [one for at, one in enumerate(said) if not one.ended and more[1](at, one.text)]
        _extend(context, cut_off, more[0], stops)
        spell()
    return said


def _reason(context: EvalContext, said: list[Reply]) -> list[Reply]:
    """Those that reason, taken to where their answer starts. Endless reasoning is cut off."""
    prompter, thinking = context.prompter, []
    for reply in said:
        tags = left_open(prompter.spelling(reply.prompt[-STOP_TOKENS:]))
        if tags := tags or opened_by(prompter.spelling(reply.ids)):
            thinking.append((reply, tags))
    unclosed = [r for r, tags in thinking if tags.closing not in prompter.spelling(r.ids)]
    _extend(
        context, unclosed, REASONING_TOKENS, [tags.closing for tags in {t for _, t in thinking}]
    )
    for reply, tags in thinking:
        thought, _, rest = prompter.spelling(reply.ids).partition(tags.closing)
        reply.reasoning = prompter.decode(prompter.ids(thought.replace(tags.opening, "", 1)))
        reply.ids = list(prompter.ids(rest.removeprefix(tags.to_answer))) if reply.ended else []
        reply.prompt = (*reply.prompt, *prompter.ids(thought + tags.closing + tags.to_answer))
    return [reply for reply, _ in thinking]


def _extend(
    context: EvalContext, said: Sequence[Reply], new_tokens: int, stops: Sequence[str] = ()
) -> None:
    """Add so many tokens to each that has not ended."""
    if not (said := [reply for reply in said if not reply.ended]):
        return
    new_tokens, kept = min(new_tokens, context.room // 2), len(context.prompter.bos)
    most, whole = context.room - new_tokens, [(*reply.prompt, *reply.ids) for reply in said]
    cut = [[*p[:kept], *p[kept + max(0, len(p) - most) :]] for p in whole]
    way, switch = way_of(context), rope_switch(context.placed)
    budget = context.batch_tokens * (1 if way == "no cache" else CACHED_PER_HELD)

    def cost(batch: list[int]) -> int:
        longest, shortest = len(cut[batch[0]]), len(cut[batch[-1]])
        apart = longest != shortest and (way == "equal lengths" or longest + new_tokens > switch)
        return budget + 1 if apart else len(batch) * (longest + new_tokens)

    own = context.placed.model.generation_config.eos_token_id
    listed = [context.prompter.tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])]
    ends, spelling = [token for token in listed if token is not None], context.prompter.spelling

    def is_over(row: list[int]) -> bool:
        return row[-1] in ends or any(stop in spelling(row[-STOP_TOKENS:]) for stop in stops)

    for batch in in_passes(sorted(range(len(cut)), key=lambda at: -len(cut[at])), cost, budget):
        seeds = [seed for at in batch if (seed := said[at].seed) is not None]
        choose = _sampler(seeds) if seeds else _likeliest
        some = [cut[at] for at in batch]
        rows = _generate(context.placed, way, some, new_tokens, choose, is_over, ends)
        for reply, row in zip((said[at] for at in batch), rows, strict=True):
            reply.ended = bool(row) and row[-1] in ends
            reply.ids += row[: len(row) - reply.ended]
            reply.seed = None if reply.seed is None else reply.seed + (1 << 96)  # new draws
        context.advance(sum(len(whole[at]) + new_tokens for at in batch))


def _likeliest(logits: Tensor) -> Tensor:
    return logits.argmax(-1)


def _sampler(seeds: list[int]) -> Choose:
    """Draws each row's token from that row's own generator."""
    generators = [random.Random(seed) for seed in seeds]

    def draw(logits: Tensor) -> Tensor:
        totals = logits.softmax(-1).cumsum(-1)  # [B, V]
        uniform = totals.new_tensor([[generator.random()] for generator in generators])
        drawn = torch.searchsorted(totals, uniform * totals[:, -1:])
        return drawn[:, 0].clamp(max=logits.shape[1] - 1)

    return draw


def way_of(context: EvalContext) -> Way:
    """Some architectures ignore the mask of the padding, and some continue wrongly from a cache."""
    placed = context.placed
    check_causal(placed.model)
    longest = min(CHECKED_PROMPT, context.room - CHECKED_STEPS)
    *prompts, replies = some_tokens(placed.model, 3, longest).tolist()

    def logits(way: Way) -> tuple[Tensor, Tensor]:
        asked = [prompts[0], prompts[1][: longest if way == "equal lengths" else 2]]
        seen: list[Tensor] = []

        def dictated(logits: Tensor) -> Tensor:
            seen.append(logits)
            return logits.new_full([len(logits)], replies[len(seen) - 1], dtype=torch.long)

        _generate(placed, way, asked, CHECKED_STEPS, dictated, lambda said: False, [])
        plain = []
        for prompt in asked:
            ids = torch.tensor([prompt + replies[: CHECKED_STEPS - 1]])
            alone = placed.runner(**inputs(ids, placed.device))
            plain.append(alone.logits[0, -CHECKED_STEPS:])
        return torch.stack(seen, dim=1), torch.stack(plain)

    ways: tuple[Way, ...] = get_args(Way)
    # PEFT drops position ids, so padding would move the text away from its virtual tokens.
    tried = ways[1:] if placed.virtual_tokens else ways
    adapter = type(getattr(placed.runner, "active_peft_config", None))
    return first_that_agrees(placed.model, tried, logits, None, adapter)


@torch.no_grad()
def _generate(
    placed: PlacedModel,
    way: Way,
    prompts: list[list[int]],
    new_tokens: int,
    choose: Choose,
    is_over: Callable[[list[int]], bool],
    ends: list[int],
) -> list[list[int]]:
    """Each prompt's new tokens, until it `is_over`."""
    said: list[list[int]] = [[] for _ in prompts]
    over = [False] * len(prompts)

    def step(logits: Tensor) -> Tensor:
        chosen = choose(logits)
        for row, token in enumerate(chosen.tolist()):
            if not over[row]:
                said[row].append(token)
                over[row] = is_over(said[row])
        return chosen

    if way == "no cache":
        for _ in range(new_tokens):
            if not all(over):
                step(_next_logits(placed, [(*p, *s) for p, s in zip(prompts, said, strict=True)]))
        return said
    pad, width = ends[0] if ends else 0, max(map(len, prompts))
    ids = torch.tensor([[pad] * (width - len(p)) + p for p in prompts], device=placed.device)
    mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts]).to(ids)

    def only_chosen(so_far: Tensor, logits: Tensor) -> Tensor:
        return torch.zeros_like(logits).scatter_(1, step(logits)[:, None], 1)

    # In place of the model's own, whose sampling and penalties would otherwise fill the gaps.
    greedy = GenerationConfig(
        do_sample=False, max_new_tokens=new_tokens, pad_token_id=pad, use_cache=True
    )
    with without_cudnn_attention(), setting(placed.model, "generation_config", greedy):
        placed.runner.generate(
            input_ids=ids,
            attention_mask=mask,
            logits_processor=LogitsProcessorList([only_chosen]),
            stopping_criteria=[lambda *_, **options: torch.tensor(over, device=ids.device)],
        )
    return said


def _next_logits(placed: PlacedModel, sequences: list[tuple[int, ...]]) -> Tensor:
    """[B, V], from whole passes."""
    last = [[False] * (len(ids) - 1) + [True] for ids in sequences]
    size, read = len(sequences) * max(map(len, sequences)), partial(logits_at, placed.model)
    found = dict(read_positions(placed, sequences, last, read, size, size))
    return torch.cat([found[at] for at in range(len(sequences))]).float()
