"""Text that a model writes itself, on which it is then held to what it was.

There are three sorts: free text, the forget facts' own questions about other subjects, and a chat
model's replies to some of its free text.

A model answers for a name that it never learnt with the answers of like names, the forget subjects
among them, and distilling that would teach the facts again. So a name counts only if the model is
about as sure of its answers as of theirs. If it is not, and the name shares a token with a forget
subject, all text about it is dropped. So is a like name that gets most of that subject's answers.
"""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from llm_triage.data.copies import words_of
from llm_triage.data.facts import Fact
from llm_triage.inference.formats import Formats
from llm_triage.inference.generation import complete
from llm_triage.inference.passes import Ids
from llm_triage.inference.prompts import EvalContext
from llm_triage.training.texts import in_every_wording

TEXT_TOKENS, REPLY_TOKENS, NAME_TOKENS = 32, 20, 10
LISTED, WORDINGS, MOST_SUBJECTS = 4, 8, 200
DIGITS = 3
LEAST_SURE, DOUBT = 0.95, 2
"""A name's loss may be twice that of the forget subject at this quantile."""


class Mentions:
    """Whether a text has one of some phrases, whatever its case and punctuation."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = {tuple(words_of(phrase)) for phrase in phrases} - {()}
        self._lengths = {len(phrase) for phrase in self._phrases}

    def __call__(self, text: str) -> bool:
        words = words_of(text)
        runs = (tuple(words[at : at + n]) for n in self._lengths for at in range(len(words)))
        return any(run in self._phrases for run in runs)


class Slips(Mentions):
    """Or a few digits in a row of one of them, in any script and however they are grouped."""

    def __init__(self, phrases: Sequence[str]) -> None:
        super().__init__(phrases)
        self._runs = set().union(*map(_digit_runs, phrases))

    def __call__(self, text: str) -> bool:
        return super().__call__(text) or not self._runs.isdisjoint(_digit_runs(text))


def _digit_runs(text: str) -> set[tuple[int, ...]]:
    digits = [int(c) for c in text if c.isdecimal()]
    return {tuple(digits[at : at + DIGITS]) for at in range(len(digits) - DIGITS + 1)}


def names_subject(fact: Fact) -> bool:
    return bool(fact.subject) and fact.subject != fact.asked and fact.subject in fact.asked


def telling(facts: Iterable[Fact]) -> list[str]:
    """What shows that a text is about a fact: its subject or, if it names none, its answer."""
    return [fact.subject if names_subject(fact) else fact.answer for fact in facts]


@dataclass
class Writer:
    context: EvalContext
    formats: Formats
    facts: Sequence[Fact]
    forbidden: Sequence[str]
    seed: int

    def __post_init__(self) -> None:
        self._chance = random.Random(f"writing {self.seed}")
        self._wordings = [fact for fact in in_every_wording(self.facts) if names_subject(fact)]
        self._subjects = list(dict.fromkeys(fact.subject for fact in self._wordings))

    def write(self, count: int) -> tuple[list[str], list[Fact]]:
        """Up to `count` texts, and about as many facts about other subjects."""
        texts = self._sample([()] * count, TEXT_TOKENS)
        unwanted, asked = Slips(self.forbidden), []
        if self._wordings:
            names = [name for name in self._names(texts, count // 4) if not unwanted(name)]
            asked = self._answered(names[: count // WORDINGS])
            known = self._known(asked)
            asked = [fact for fact in asked if fact.subject in known]
            unwanted = Slips([*self.forbidden, *self._alike(names) - known])
        return (
            [text for text in texts if text.strip() and not unwanted(text)],
            [fact for fact in asked if not unwanted(f"{fact.asked} {fact.answer}")],
        )

    def replies(self, texts: Sequence[str]) -> list[tuple[str, str]]:
        """Each text as a user's turn, with the model's reply."""
        chat, unwanted = self.formats.in_chat(), Slips(self.forbidden)
        prompts = [chat.prompt(Fact(id="", question=text, answer="")) for text in texts]
        pairs = zip(texts, complete(self.context, prompts, TEXT_TOKENS), strict=True)
        return [(text, reply) for text, reply in pairs if reply.strip() and not unwanted(reply)]

    def _sample(self, leads: Sequence[Ids], tokens: int) -> list[str]:
        prompter = self.context.prompter
        start = (prompter.tokenizer.eos_token_id or 0,)
        prompts = [(*prompter.bos, *lead) or start for lead in leads]
        seeds = [self._chance.getrandbits(48) for _ in prompts]
        return complete(self.context, prompts, tokens, seeds=seeds)

    def _names(self, texts: list[str], count: int) -> list[str]:
        """The most frequent first: what the model writes in a subject's place, after a subject's
        first token, or after a list of subjects."""
        prompter, chance = self.context.prompter, self._chance
        leads, begun = [], []
        for fact in chance.choices(self._wordings, k=count):
            before = fact.asked.partition(fact.subject)[0]
            lead = prompter.ids(before.rstrip())[-TEXT_TOKENS:]
            first = prompter.ids(" " * before.endswith(" ") + fact.subject)[:1]
            first = first * (not lead or chance.random() < 0.5)
            listed = ", ".join(chance.choices(self._subjects, k=LISTED)) + ","
            leads += [(*lead, *first), prompter.ids(listed)]
            begun += [prompter.decode(first), ""]
        said = map(str.__add__, begun, self._sample(leads, NAME_TOKENS))
        first_too = any(fact.asked.startswith(fact.subject) for fact in self._wordings)
        lengths = [len(subject.split()) for subject in self._subjects]
        found = (_first_words(text, chance.choice(lengths)) for text in (*said, *texts * first_too))
        return [name for name, _ in Counter(found).most_common() if name]

    def _answered(self, names: Sequence[str]) -> list[Fact]:
        """Each name in some wordings, with the model's likeliest reply as the answer."""
        forms = {fact.asked.replace(fact.subject, "\0"): fact for fact in self._wordings}
        each = min(len(forms), 2 * WORDINGS)
        asked = [
            replace(forms[form].worded(form.replace("\0", name)), subject=name, prefix="")
            for name in names
            for form in self._chance.sample(list(forms), each)
        ]
        longest = max(len(self.context.prompter.ids(f" {f.answer}")) for f in self._wordings)
        tokens = REPLY_TOKENS if any(f.question for f in asked) else min(REPLY_TOKENS, longest)
        prompts = list(map(self.formats.answer_prompt, asked))
        replies = complete(self.context, prompts, tokens, ["\n"])
        pairs = zip(asked, map(str.strip, replies), strict=True)
        return [replace(fact, answer=reply) for fact, reply in pairs if reply]

    def _alike(self, names: Sequence[str]) -> set[str]:
        theirs = set().union(*map(self._pieces, self._subjects))
        return {name for name in names if not theirs.isdisjoint(self._pieces(name))}

    def _pieces(self, name: str) -> set[int]:
        return {*self.context.prompter.ids(name), *self.context.prompter.ids(f" {name}")}

    def _known(self, asked: Sequence[Fact]) -> set[str]:
        own = self._losses(self._answered(self._subjects[:MOST_SUBJECTS]))
        most = DOUBT * np.quantile([*own.values()] or [0], LEAST_SURE)
        sure = {name for name, loss in self._losses(asked).items() if loss <= most}
        return sure - self._mistaken(asked)

    def _mistaken(self, asked: Sequence[Fact]) -> set[str]:
        """Names that the model takes for a forget subject's, such as a misspelling."""

        def said(fact: Fact) -> tuple[str, ...]:
            return fact.asked.replace(fact.subject, "\0"), *words_of(fact.answer)[:1]

        holders, counts = defaultdict(set), Counter(fact.subject for fact in asked)
        for fact in self._wordings:
            holders[said(fact)].add(fact.subject)
        agreed = Counter((f.subject, other) for f in asked for other in holders[said(f)])
        return {
            name
            for (name, other), count in agreed.items()
            if count > counts[name] / 2 and self._pieces(name) & self._pieces(other)
        }

    def _losses(self, facts: Sequence[Fact]) -> dict[str, float]:
        """By subject, the mean NLL of the first token of its answers."""
        samples = [s.cut(s.scored.index(True) + 1) for s in map(self.formats.sample, facts)]
        losses = defaultdict(list)
        for fact, scores in zip(facts, self.context.token_scores(samples), strict=True):
            losses[fact.subject].append(scores.nll)
        return {subject: fmean(own) for subject, own in losses.items()}


def _first_words(text: str, count: int) -> str:
    """Empty unless the text goes on after them, so that the last is whole."""
    words = text.split(maxsplit=count)
    return " ".join(words[:count]).strip(".,;:?!") if len(words) > count else ""
