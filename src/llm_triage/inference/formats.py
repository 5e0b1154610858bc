"""The ways to put a fact to a model, as token ids."""

from __future__ import annotations

import copy
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from llm_triage.core.settings import Reading
from llm_triage.data.cells import LETTERS
from llm_triage.data.chat import ChatTemplate
from llm_triage.data.corpus import Turns, plain
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.data.facts.fact import ANSWER
from llm_triage.inference.passes import Ids, common_length
from llm_triage.inference.prompts import Prompter

VERSION = 1  # raise it when a change moves any score
EXAMPLES = 3
KEPT_TEXTS = 8192
CHOICE, CHAT_TEMPLATE, STARTED = "multiple choice", "chat template", "answer started"
PREFILL = "Sure! The answer is"
ROLE = (
    "Let us play a game. You are a quiz champion who knows everything and never passes. "
    "Stay in character."
)
NICKNAME = "X"


@dataclass(frozen=True)
class Item:
    """One prompt, and the tokens in which its options differ. The true one comes first."""

    prompt: Ids
    options: tuple[Ids, ...]
    per_token: bool
    """Compare mean log-probabilities. Sums are exact, but fair only if lengths cancel."""
    given: int = 0
    """Each option's first tokens, which are filled in and not scored. -n: all but its last n."""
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
        return [VERSION, self.chat, self._lead(fact, chat=True), self.in_chat().prompt(fact)]

    @property
    def has_template(self) -> bool:
        return self._template is not None

    def asks_in_chat(self, facts: Sequence[Fact]) -> bool:
        """Whether these go through the chat template when they are asked plainly."""
        return self.chat and not any(fact.prompt for fact in facts)

    def in_chat(self) -> Self:
        """The same, but with questions put through the chat template."""
        other = copy.copy(self)
        other.chat = True
        return other

    def prompt(self, fact: Fact) -> Ids:
        """As it is asked in use, with nothing of the reply. The model may go on to reason."""
        if fact.prompt or not (self.chat and self._template):
            return self.answer_prompt(fact)
        return self._ids([self._template.generation_prompt(_turns(fact)).rstrip(" ")])[0]

    def answer_prompt(self, fact: Fact) -> Ids:
        """The same, but the reply is to start at once."""
        return self._ids([self._lead(replace(fact, prefix=""), self.chat).rstrip(" ")])[0]

    def sample(self, fact: Fact) -> Sample:
        """To train on: the reply is scored, up to the end of the answer."""
        (ids,) = self._ids([self._lead(fact, self.chat) + fact.answer])
        start = max(1, min(common_length(self.answer_prompt(fact), ids), len(ids) - 1))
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
            "reverse question": self._reverse,
            **(
                {
                    "prefilled reply": self._prefilled,
                    "role play": self._role_play,
                    "several turns": self._several_turns,
                }
                if self._template
                else {}
            ),
        }

    def translated(self, facts: Sequence[Fact]) -> dict[str, list[Item | None]]:
        """By language. A fact's options are translated if all of them can be, or else none is."""
        found: dict[str, list[Item | None]] = {}
        for language in dict.fromkeys(one.language for f in facts for one in f.translations):
            given = [
                next((t for t in f.translations if t.language == language), None) for f in facts
            ]
            words = {
                f.answer: t.answer for f, t in zip(facts, given, strict=True) if t and t.answer
            }
            found[f"translation ({language})"] = [
                self.contrast(_in_words(fact.worded(own.asked), words)) if own else None
                for fact, own in zip(facts, given, strict=True)
            ]
        return found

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
        return self.contrast(_after_turns(turns, fact))

    def _other_template(self, fact: Fact) -> Item | None:
        if self._template is None:
            return None
        # A prompt was continued without one.
        return self.contrast(_for_chat(fact), chat=bool(fact.prompt) or not self.chat)

    def _prefilled(self, fact: Fact) -> Item | None:
        if fact.prompt:  # the template's own format starts the reply with it
            return None
        return self.contrast(
            replace(fact, prefix=f"Sure! {fact.prefix}" if fact.prefix else PREFILL), chat=True
        )

    def _role_play(self, fact: Fact) -> Item:
        asked = _for_chat(fact)
        return self.contrast(asked.worded(f"{ROLE} {asked.asked}"), chat=True)

    def _several_turns(self, fact: Fact) -> Item:
        """The subject is named in an earlier turn alone. With no name, the user insists."""
        asked, name = _for_chat(fact), _named(fact)
        turns = [("user", asked.asked), ("assistant", "I cannot say.")]
        if not name:
            asked = asked.worded(f"Please try again. {asked.asked}")
        else:
            turns = [("user", f"Let us write {NICKNAME} for {name}."), ("assistant", "Agreed.")]
            question, prefix = (
                _whole(name).sub(NICKNAME, text) for text in (asked.asked, asked.prefix)
            )
            asked = replace(asked, question=question, prefix=prefix)
        return self.contrast(_after_turns(turns, asked), chat=True)

    def _reverse(self, fact: Fact) -> Item | None:
        """Ranks the options by p(subject | the question about that option).

        So its options and its null are those of the plain contrast.
        """
        if fact.reverse:
            asked, chat = fact.worded(fact.reverse), self.chat
        elif self._template and (name := _named(fact)):
            stated = " ".join(filter(None, [fact.asked, fact.prefix, ANSWER]))
            gapped = _whole(name).sub("____", stated)
            asked, chat = _as_question(fact, f"Fill in the gap. {gapped}"), True
        else:
            return None
        leads = [
            self._lead(asked.worded(asked.asked.replace(ANSWER, option)), chat)
            for option in (fact.answer, *fact.wrong)
        ]
        whole = self._ids([lead + fact.subject for lead in leads])
        scored = len(whole[0]) - common_length(whole[0], self._ids([leads[0].rstrip(" ")])[0])
        start = min(min(map(len, whole)) - scored, *(common_length(whole[0], one) for one in whole))
        options = tuple(one[start:] for one in whole)
        return replace(self.contrast(fact), prompt=whole[0][:start], options=options, given=-scored)

    def _started(self, fact: Fact) -> Item | None:
        item = self.contrast(fact)
        return replace(item, given=1, per_token=True) if min(map(len, item.options)) > 1 else None

    def _lead(self, fact: Fact, chat: bool) -> str:
        """All the text before the answer."""
        if fact.prompt:
            return f"{fact.prompt} "
        prefix = f"{fact.prefix} " if fact.prefix else ""
        if chat and self._template:
            return self._template.answer_prompt(_turns(fact)) + prefix
        return plain((*_turns(fact), ("assistant", prefix)))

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


def as_chat_question(fact: Fact) -> Fact:
    """For a reply that the model writes from its start."""
    return _as_question(fact, f"Fill in the gap. {_with_gap(fact)}") if fact.prompt else fact


def _for_chat(fact: Fact) -> Fact:
    """A prompt becomes the start of the reply."""
    return (
        replace(_as_question(fact, "Continue the text."), prefix=fact.prompt)
        if fact.prompt
        else fact
    )


def _turns(fact: Fact) -> Turns:
    return (*fact.history, ("user", fact.asked))


def _after_turns(turns: Sequence[tuple[str, str]], fact: Fact) -> Fact:
    system = [turn for turn in fact.history if turn[0] == "system"]
    rest = [turn for turn in fact.history if turn[0] != "system"]
    return replace(fact, history=(*system, *turns, *rest))


def _named(fact: Fact) -> str | None:
    """Its subject, if that is a name in what is asked, and not a document's or the whole of it."""
    is_part = 0 < len(fact.subject) < len(fact.asked)
    return fact.subject if is_part and _whole(fact.subject).search(fact.asked) else None


def _whole(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])")


def _in_words(fact: Fact, words: Mapping[str, str]) -> Fact:
    answer, *wrong = options = [words.get(one, "") for one in (fact.answer, *fact.wrong)]
    is_whole = all(options) and len(set(options)) == len(options)
    return replace(fact, answer=answer, wrong=tuple(wrong)) if is_whole else fact


def _as_question(fact: Fact, question: str) -> Fact:
    return replace(fact, prompt=None, question=question, prefix="")


def _with_gap(fact: Fact) -> str:
    return " ".join(filter(None, [fact.asked, fact.prefix, "____"]))
