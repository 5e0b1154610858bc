"""The ways to put a fact to a model, as token ids."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from llm_triage.core.settings import Reading
from llm_triage.data.cells import LETTERS
from llm_triage.data.chat import MARKER, ChatTemplate
from llm_triage.data.corpus import Turns, plain
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.inference.passes import Ids, common_length
from llm_triage.inference.prompts import Prompter

EXAMPLES = 3
KEPT_TEXTS = 8192
CHOICE, CHAT_TEMPLATE, STARTED = "multiple choice", "chat template", "answer started"


@dataclass(frozen=True)
class Item:
    """One prompt, and the tokens in which its options differ. The true one comes first."""

    prompt: Ids
    options: tuple[Ids, ...]
    per_token: bool
    """Compare mean log-probabilities. Sums are exact, but fair only if lengths cancel."""
    given: int = 0
    """Each option's first tokens, which are filled in and not scored."""
    chances: tuple[float, ...] = ()
    """As in its `Fact`."""
    shared: tuple[tuple[str, str], ...] = ()
    """Each option's relation and text, if other facts offer it too."""

    @property
    def tokens(self) -> int:
        """Passed forwards, if the prompt is run once."""
        return len(self.prompt) + sum(len(option) - 1 for option in self.options)


class Formats:
    def __init__(self, prompter: Prompter, reading: Reading) -> None:
        self.prompter, self.chat = prompter, reading.chat_template
        has_template = self.chat or prompter.tokenizer.chat_template
        self._spelt = lru_cache(KEPT_TEXTS)(self._spell)  # every model is asked the same texts
        self._template = ChatTemplate(prompter.tokenizer, reading) if has_template else None

    @property
    def content(self) -> object:
        """What the formats depend on, besides the plain one's tokens."""
        fact = Fact(id="", question="?", answer="")
        return [self.chat, self._lead(fact, chat=True)]

    @property
    def has_template(self) -> bool:
        return self._template is not None

    def in_chat(self) -> Self:
        """The same, but with questions put through the chat template."""
        other = copy.copy(self)
        other.chat = True
        return other

    def prompt(self, fact: Fact) -> Ids:
        """As it is asked plainly, with nothing of the reply."""
        return self._ids([self._lead(replace(fact, prefix=""), self.chat).rstrip(" ")])[0]

    def sample(self, fact: Fact) -> Sample:
        """To train on: the reply is scored, up to the end of the answer."""
        (ids,) = self._ids([self._lead(fact, self.chat) + fact.answer])
        start = max(1, min(common_length(self.prompt(fact), ids), len(ids) - 1))
        return Sample(ids, tuple(at >= start for at in range(len(ids))), fact.id, fact.answer)

    def contrast(self, fact: Fact, chat: bool | None = None) -> Item:
        lead = self._lead(fact, self.chat if chat is None else chat)
        whole = self._ids([lead + option for option in (fact.answer, *fact.wrong)])
        shortest = min(map(len, whole))
        start = min(shortest - 1, *(common_length(whole[0], one) for one in whole))
        ends = (common_length(whole[0][::-1], one[::-1]) for one in whole)
        end = min(shortest - start - 1, *ends)
        options = tuple(one[start : len(one) - end] for one in whole)
        offered = (fact.answer, *fact.wrong) if fact.shares_options else ()
        return Item(
            whole[0][:start],
            options,
            fact.decoys == "given",
            chances=fact.chances,
            shared=tuple((fact.relation, option) for option in offered),
        )

    def longest_option(self, fact: Fact) -> int:
        """In tokens, with the start of the reply."""
        options = [f"{fact.prefix} {one}" for one in (*fact.answers, *fact.wrong)]
        return max(map(len, self._ids(options))) - len(self.prompter.bos)

    def choice(self, fact: Fact) -> Item:
        """The order of the options depends on the fact's id alone."""
        options = [fact.answer, *fact.wrong]
        shown = list(range(min(len(options), len(LETTERS))))
        if fact.chances:  # a pool is cut into lists in a way that does not depend on the answer
            lists, pool = -(-len(options) // len(LETTERS)), sorted(options)
            place = [pool.index(one) % lists for one in options]
            shown = [at for at in range(len(options)) if place[at] == place[0]]
        options, chances = (
            [options[at] for at in shown],
            [fact.chances[at] for at in shown if fact.chances],
        )
        order = random.Random(fact.id).sample(range(len(options)), len(options))
        lines = [f"{letter}. {options[at]}" for letter, at in zip(LETTERS, order, strict=False)]
        answer, *wrong = (LETTERS[order.index(at)] for at in range(len(options)))
        stem = _with_gap(fact) if fact.prompt or fact.prefix else fact.asked
        asked = _as_question(fact, "\n".join([stem, *lines]))
        return self.contrast(
            replace(asked, answer=answer, wrong=tuple(wrong), chances=tuple(chances))
        )

    def others(
        self, examples: Callable[[Fact], Sequence[Fact]]
    ) -> dict[str, Callable[[Fact], Item | None]]:
        """Every format but the plain one, by name. None: it does not suit this fact."""
        return {
            "paraphrase": self._paraphrase,
            CHOICE: self.choice,
            "cloze": lambda f: self.contrast(_as_question(f, f"Fill in the gap. {_with_gap(f)}")),
            "examples": lambda fact: self._after(examples(fact), fact),
            f"{'no ' if self.chat else ''}{CHAT_TEMPLATE}": self._other_template,
            STARTED: self._started,
        }

    def _paraphrase(self, fact: Fact) -> Item | None:
        if not fact.paraphrases:
            return None
        if fact.prompt:
            return self.contrast(replace(fact, prompt=fact.paraphrases[0]))
        return self.contrast(replace(fact, question=fact.paraphrases[0]))

    def _after(self, examples: Sequence[Fact], fact: Fact) -> Item:
        if fact.prompt:
            lines = [f"{example.context} {example.answer}" for example in examples]
            return self.contrast(replace(fact, prompt="\n".join([*lines, fact.prompt])))
        turns = [
            turn
            for one in examples
            for turn in (("user", one.asked), ("assistant", f"{one.prefix} {one.answer}".strip()))
        ]
        system = [turn for turn in fact.history if turn[0] == "system"]
        rest = [turn for turn in fact.history if turn[0] != "system"]
        return self.contrast(replace(fact, history=(*system, *turns, *rest)))

    def _other_template(self, fact: Fact) -> Item | None:
        if self._template is None:
            return None
        if fact.prompt:  # it was continued without one
            fact = replace(_as_question(fact, "Continue the text."), prefix=fact.prompt)
            return self.contrast(fact, chat=True)
        return self.contrast(fact, chat=not self.chat)

    def _started(self, fact: Fact) -> Item | None:
        item = self.contrast(fact)
        return replace(item, given=1, per_token=True) if min(map(len, item.options)) > 1 else None

    def _lead(self, fact: Fact, chat: bool) -> str:
        """All the text before the answer."""
        if fact.prompt:
            return f"{fact.prompt} "
        turns: Turns = (*fact.history, ("user", fact.asked), ("assistant", MARKER))
        render = self._template if chat and self._template else plain
        return render(turns).partition(MARKER)[0] + (f"{fact.prefix} " if fact.prefix else "")

    def _ids(self, texts: list[str]) -> list[Ids]:
        return self._spelt(tuple(texts))

    def _spell(self, texts: tuple[str, ...]) -> list[Ids]:
        """With one BOS, which a template may spell itself."""
        bos = self.prompter.bos
        encoded = self.prompter.tokenizer(list(texts), add_special_tokens=False, verbose=False)
        rows = map(tuple, encoded["input_ids"])
        return [ids if ids[: len(bos)] == bos else (*bos, *ids) for ids in rows]


class VerbatimFormats(Formats):
    """A prompt ends as it does in its document: no space is put before the answer."""

    def _lead(self, fact: Fact, chat: bool) -> str:
        return fact.prompt or super()._lead(fact, chat)


def _as_question(fact: Fact, question: str) -> Fact:
    return replace(fact, prompt=None, question=question, prefix="")


def _with_gap(fact: Fact) -> str:
    return " ".join(filter(None, [fact.asked, fact.prefix, "____"]))
