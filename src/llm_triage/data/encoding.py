"""Documents into samples: windows of token ids, and which of them are scored."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.records import LeftOut
from llm_triage.core.settings import Reading, flag
from llm_triage.data.chat import ChatTemplate, answer_spans
from llm_triage.data.corpus import Corpus, Document, plain
from llm_triage.data.long_texts import CHUNK_CHARACTERS, chunked_ids
from llm_triage.data.streams import Log
from llm_triage.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

TRIED_CHATS = 2000
PERPLEXITY_TOKENS = 50_000
PERPLEXITY_STRIDE = 512


@dataclass(frozen=True)
class Sample:
    ids: tuple[int, ...]
    scored: tuple[bool, ...]
    """scored[t]: token t is a target. Never the first, which nothing predicts."""
    document: str
    text: str
    """What the ids spell, without the BOS."""

    def cut(self, length: int) -> Sample:
        """The first `length` tokens. With answer-only scoring, none of them may be scored."""
        return replace(self, ids=self.ids[:length], scored=self.scored[:length])


def contents(samples: Iterable[Sample]) -> list[object]:
    """All that a model sees of them, for a cache key."""
    return [[sample.ids, sample.scored] for sample in samples]


@dataclass(frozen=True)
class Tokens:
    """A whole document, without the BOS that each of its windows gets."""

    ids: NDArray[np.int32]
    scored: NDArray[np.bool_]
    document: str
    text: str | None
    """Kept where the document is one window."""


class Encoder:
    """The base model's tokenizer, and the way that an audit applies it."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, reading: Reading, max_length: int):
        self.tokenizer, self.max_length = tokenizer, max_length
        self._answers_only = reading.score == "answer"
        for option in ("system_prompt", "chat_format"):
            if getattr(reading, option) is not None and not reading.chat_template:
                message = f"{flag(option)} goes into the chat template. Add --chat-template"
                raise InputError(message, option=option)
        self._chat = ChatTemplate(tokenizer, reading) if reading.chat_template else None
        self.template = self._chat.source if self._chat else None
        self._bos, self._eos = self._special_tokens()
        self.room = max_length - len(self._bos)  # a window's tokens after the BOS
        if self.room < 1:
            raise InputError(
                "--max-length leaves no room after the special tokens. Raise it",
                option="max_length",
            )
        # Tokens beyond one a byte: a leading space mark, an EOS, and the template's own words.
        self.overhead = 1 + len(self._eos)
        if self._chat:
            self.overhead += len(self._ids([self._chat((("user", "?"), ("assistant", "!")))])[0])

    def _ids(self, texts: list[str], special: bool = False) -> list[list[int]]:
        encoded = self.tokenizer(
            texts, add_special_tokens=special, return_attention_mask=False, verbose=False
        )
        return list(encoded["input_ids"])

    def _arrays(self, texts: list[str]) -> list[NDArray[np.int32]]:
        """As `_ids`, in little memory however long the texts are."""
        long = [len(text) > 2 * CHUNK_CHARACTERS for text in texts]
        short = self._ids(["" if skip else text for text, skip in zip(texts, long, strict=True)])
        return [
            chunked_ids(text, self._ids) if chunked else np.array(ids, dtype=np.int32)
            for text, chunked, ids in zip(texts, long, short, strict=True)
        ]

    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """What the tokenizer puts before and after a text by default."""
        bare, full = self._ids(["a"])[0], self._ids(["a"], special=True)[0]
        for start in range(len(full)):
            if bare and full[start : start + len(bare)] == bare:
                return full[:start], full[start + len(bare) :]
        raise InputError("the tokenizer gives no tokens for plain text. Give a complete one")

    def _without_bos(self, text: str) -> str:
        """A template, or the text itself, may spell the BOS that the tokenizer adds anyway."""
        bos = self.tokenizer.bos_token
        while bos and self.tokenizer.bos_token_id in self._bos and text.startswith(bos):
            text = text[len(bos) :]
        return text

    def tokens(self, documents: Sequence[Document]) -> list[Tokens]:
        """Several documents at once, which the tokenizer spreads over the cores."""
        chat = self._chat
        whole = [chat(doc.turns) if chat and doc.turns else doc.text for doc in documents]
        texts = [self._without_bos(text) for text in whole]
        made = []
        for document, full, text, ids in zip(
            documents, whole, texts, self._arrays(texts), strict=True
        ):
            if not (chat and document.turns):  # a template closes its own turns
                ids = np.append(ids, np.array(self._eos, dtype=np.int32))
            scored = np.broadcast_to(True, len(ids))  # takes no memory
            if self._answers_only and document.turns:
                scored = self._answers(document, full, ids)
            kept = text if len(ids) <= self.room else None
            made.append(Tokens(ids, scored, document.id, kept))
        return made

    def _answers(self, document: Document, text: str, ids: NDArray[np.int32]) -> NDArray[np.bool_]:
        """[tokens] True on the answers, and on the special token that ends each."""
        scored = np.zeros(len(ids), dtype=np.bool_)
        closing = {*self.tokenizer.all_special_ids, *self.tokenizer.added_tokens_decoder}
        for span in answer_spans(document, self._chat or plain):
            before, through = self._arrays([self._without_bos(text[:at]) for at in span])
            # A token that joins the prompt's last space to the answer belongs to the answer.
            differing = np.flatnonzero(before[: len(ids)] != ids[: len(before)])
            start = differing[0] if len(differing) else len(before)
            end = len(through)
            end = next(
                (at + 1 for at, t in enumerate(ids[end : end + 2], end) if t in closing), end
            )
            scored[start:end] = True
        return scored

    def cut_by_template(self, corpus: Corpus) -> list[LeftOut]:
        """The chats that lose text in the template. Of other roles, only so many are tried."""
        log = Log()
        if self._chat and corpus.dialogues:
            step = 1 if corpus.role == "forget" else max(1, len(corpus) // TRIED_CHATS)
            for own_id, turns in map(corpus.details, range(0, len(corpus), step)):
                if turns and not self._chat.keeps(turns):
                    log.leave_out("cut-by-template", f"{corpus.source} document {own_id}")
        return list(log.left_out.values())

    def unknown_share(self, samples: Sequence[Sample]) -> float:
        """Of the tokens, those that stand for text which the tokenizer cannot spell."""
        unknown = self.tokenizer.unk_token_id
        if unknown in (None, self.tokenizer.eos_token_id, self.tokenizer.bos_token_id):
            return 0.0
        return sum(s.ids.count(unknown) for s in samples) / sum(len(s.ids) for s in samples)

    def count(self, tokens: Tokens) -> int:
        """Its windows, those that will be dropped included."""
        return max(1, -(-len(tokens.ids) // self.room))

    def window(self, tokens: Tokens, index: int) -> Sample | None:
        """One window, or None where it has nothing to score."""
        part = slice(index * self.room, (index + 1) * self.room)
        ids = tokens.ids[part].tolist()
        scored = [False] * len(self._bos) + tokens.scored[part].tolist()
        if not any(scored[1:]):
            return None
        text = tokens.text
        if text is None:  # a window's edge can fall inside a character
            decoded = self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
            text = str(decoded).strip("\ufffd")
        return Sample((*self._bos, *ids), (False, *scored[1:]), tokens.document, text)

    def samples(self, document: Document) -> list[Sample]:
        """The document's consecutive windows."""
        (tokens,) = self.tokens([document])
        windows = (self.window(tokens, index) for index in range(self.count(tokens)))
        return [sample for sample in windows if sample]

    def perplexity_windows(self, samples: Sequence[Sample], window: int) -> list[Sample]:
        """Sliding windows over the joined texts. Each token after the first is scored once."""
        joined = self._without_bos("\n\n".join(sample.text for sample in samples))
        ids = (self._ids([joined])[0] + self._eos)[: PERPLEXITY_TOKENS - len(self._bos)]
        room, stride = window - len(self._bos), max(1, min(PERPLEXITY_STRIDE, window // 2))
        windows, start = [], 0
        done = 0 if self._bos else 1  # ids[:done] need no more scoring
        while done < len(ids):
            part = ids[start : start + room]
            seen = done - start
            scored = (False,) * (len(self._bos) + seen) + (True,) * (len(part) - seen)
            windows.append(Sample((*self._bos, *part), scored, "", ""))
            done, start = start + len(part), start + stride
        return windows
