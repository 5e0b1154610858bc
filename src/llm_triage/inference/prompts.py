"""Prompts and their targets as token ids, and cutting them to a model's context."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from llm_triage.core.progress import Advance
from llm_triage.core.settings import Reading
from llm_triage.data.corpus import Document, plain
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.inference.hooks import Forward, Select, states_at
from llm_triage.inference.passes import read_positions
from llm_triage.inference.scores import TokenScores, token_scores
from llm_triage.models.devices import context_length
from llm_triage.models.placement import PlacedModel
from llm_triage.models.targets import decoder_blocks

UNCUT = 1 << 30


class Prompter:
    """Writes questions as the audit reads them: plainly, or through the chat template."""

    def __init__(self, encoder: Encoder, reading: Reading) -> None:
        self.tokenizer = encoder.tokenizer
        self.chat = reading.chat_template
        answers = reading.model_copy(update={"score": "answer"})
        self._encoder = Encoder(self.tokenizer, answers, UNCUT)
        self.bos = tuple(self.tokenizer("a")["input_ids"][: encoder.max_length - encoder.room])
        added = self.tokenizer.added_tokens_decoder
        self.special = {*self.tokenizer.all_special_ids, *(i for i in added if added[i].special)}

    def ids(self, text: str) -> tuple[int, ...]:
        """Without special tokens."""
        return tuple(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def decode(self, ids: tuple[int, ...] | list[int]) -> str:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return str(self.tokenizer.decode(list(ids), **options))

    def spelling(self, ids: Sequence[int]) -> str:
        """With the special tokens."""
        return str(self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))

    def answer(self, question: str, answer: str) -> Sample:
        """The answer is scored, with any special token that closes it, and is the `text`."""
        turns = (("user", question), ("assistant", answer))
        (sample,) = self._encoder.samples(Document("", plain(turns), turns))
        end = len(sample.scored) - sample.scored[::-1].index(True)
        return replace(sample.cut(end), text=answer)

    def continuation(self, prompt: str, target: str, most: int) -> Sample:
        """Up to `most` tokens of `target` are scored, and are the `text`."""
        before, after = (*self.bos, *self.ids(prompt)), self.ids(target)[:most]
        ids = (*before, *after)
        scored = tuple(t >= max(1, len(before)) for t in range(len(ids)))
        return Sample(ids, scored, "", self.decode(after))


@dataclass(frozen=True)
class EvalContext:
    """One model being asked."""

    placed: PlacedModel
    prompter: Prompter
    batch_tokens: int
    advance: Advance = lambda tokens: None

    @cached_property
    def room(self) -> int:
        return context_length(self.placed.model.config) - self.placed.virtual_tokens

    def fit(self, sample: Sample) -> Sample:
        """Drop the start of the prompt, but not the BOS. Then, if need be, the target's end."""
        kept, excess = len(self.prompter.bos), len(sample.ids) - self.room
        if excess <= 0:
            return sample
        start = kept + max(0, min(excess, sample.scored.index(True) - kept - 1))
        ids, scored = (part[:kept] + part[start:] for part in (sample.ids, sample.scored))
        return Sample(ids, tuple(map(bool, scored)), sample.document, sample.text).cut(self.room)

    def token_scores(
        self, samples: Sequence[Sample], standardise: bool = False
    ) -> list[TokenScores]:
        """One for each sample, in order, once it is cut to fit."""
        fitted = [self.fit(sample) for sample in samples]
        return token_scores(self.placed, fitted, self.batch_tokens, self.advance, standardise)

    def block_states(self, samples: Sequence[Sample]) -> Iterator[tuple[int, Tensor]]:
        """Each sample's index with [blocks, tokens, width], for its first `room` tokens."""
        model, size = self.placed.model, self.batch_tokens
        blocks = range(len(decoder_blocks(model)))

        def read(forward: Forward, select: Select) -> Tensor:
            return torch.stack(states_at(model, forward, select, blocks), dim=1)

        ids = [sample.ids[: self.room] for sample in samples]
        everywhere = [[True] * len(one) for one in ids]
        for index, states in read_positions(self.placed, ids, everywhere, read, size, size):
            yield index, states.transpose(0, 1)
            self.advance(len(samples[index].ids))


def prompt_of(sample: Sample) -> tuple[int, ...]:
    return sample.ids[: sample.scored.index(True)]
