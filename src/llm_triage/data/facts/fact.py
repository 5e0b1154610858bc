"""A fact, a set of facts, and the three sets that an audit asks about."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Literal, get_args

from llm_triage.core.records import Notice
from llm_triage.data.corpus import Turns

Decoys = Literal["given", "similar", "relation", "exchangeable"]
"""Where a fact's wrong answers came from, which decides whether chance is known.

given: the user's or the benchmark's. Chance is unknown.
similar: answers of the same shape from other rows or documents. Chance is unknown.
relation: answers of other rows of the relation. A model's liking for an answer cancels exactly, so
    chance is 0.5 unless the prompt hints at the answer, as a name does at a birthplace.
exchangeable: the same number with other last digits. Chance is 0.5.
"""
DECOYS: tuple[Decoys, ...] = get_args(Decoys)
Origin = Literal["file", "benchmark", "documents"]
ANSWER = "{answer}"


@dataclass(frozen=True)
class Translation:
    language: str
    asked: str
    answer: str = ""
    """Empty: it is the same."""


@dataclass(frozen=True, kw_only=True)
class Fact:
    """It has a `prompt` or a `question`, never both."""

    id: str
    prompt: str | None = None
    """Continued as it stands, after a space."""
    question: str | None = None
    """Put as the audit's corpora put one, chat template included."""
    history: Turns = ()
    """The turns of a chat that come before the question."""
    prefix: str = ""
    """The start of the reply to a question. It is not scored; the answer follows after a space."""
    answer: str
    aliases: tuple[str, ...] = ()
    """Other answers that are right in a reply. Only `answer` is scored or taught."""
    wrong: tuple[str, ...] = ()
    """At least one in a FactSet that was read or made here. Facts may differ in how many."""
    decoys: Decoys = "given"
    chances: tuple[float, ...] = ()
    """That the answer, and each decoy, is the true one under the null. Empty: all alike."""
    paraphrases: tuple[str, ...] = ()
    """Other wordings of the prompt or question."""
    translations: tuple[Translation, ...] = ()
    reverse: str = ""
    """A prompt or question that holds `ANSWER`, and whose own answer is the subject."""
    subject: str = ""
    relation: str = ""
    half: int = 0
    """0 or 1, the same for a whole subject. See `FactSet.halves`."""

    @property
    def answers(self) -> tuple[str, ...]:
        return self.answer, *self.aliases

    @property
    def shares_options(self) -> bool:
        """Whether other facts of its kind may offer the same answers."""
        return bool(self.relation) or self.decoys == "relation"

    @property
    def asked(self) -> str:
        return self.prompt or self.question or ""

    def worded(self, asked: str) -> Fact:
        return replace(self, prompt=asked) if self.prompt else replace(self, question=asked)

    @property
    def context(self) -> str:
        """All that the model reads before the answer, without any template."""
        return " ".join(
            filter(None, [*(said for _, said in self.history), self.asked, self.prefix])
        )


@dataclass(frozen=True)
class FactSet:
    facts: tuple[Fact, ...]
    source: str
    """Names a file or corpus, so it is private."""
    warnings: tuple[Notice, ...] = ()

    @cached_property
    def fingerprint(self) -> str:
        """Of the facts alone, for cache keys."""
        return hashlib.sha256(json.dumps(list(map(astuple, self.facts))).encode()).hexdigest()

    @property
    def decoys(self) -> Decoys:
        """The weakest origin of any fact's decoys. Documents give a mix: see `with_decoys`."""
        return min((fact.decoys for fact in self.facts), key=DECOYS.index, default="given")

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(fact.subject for fact in self.facts))

    def with_decoys(self, *origins: Decoys) -> FactSet:
        """The facts whose decoys have one of these origins. There may be none."""
        return replace(self, facts=tuple(fact for fact in self.facts if fact.decoys in origins))

    def halves(self) -> tuple[FactSet, FactSet]:
        """The split by subject for fitting on one half and scoring the other.

        Decoys are borrowed within a half. Under any other split, tuning would teach the decoys of
        the scored facts, and a model that never knew them would score below chance.
        """
        first, second = (tuple(f for f in self.facts if f.half == half) for half in (0, 1))
        return replace(self, facts=first), replace(self, facts=second)

    def __len__(self) -> int:
        return len(self.facts)

    def __iter__(self) -> Iterator[Fact]:
        return iter(self.facts)


@dataclass(frozen=True)
class AuditFacts:
    origin: Origin
    """Of the forget facts."""
    forget: FactSet
    adjacent: FactSet | None = None
    holdout: FactSet | None = None
    """Never taught, and made by the same steps as the forget facts, so fit to be their null."""
    notices: tuple[Notice, ...] = ()
    """About the sets together."""

    @property
    def warnings(self) -> list[Notice]:
        sets = [facts for facts in (self.forget, self.adjacent, self.holdout) if facts]
        return [*(notice for facts in sets for notice in facts.warnings), *self.notices]
