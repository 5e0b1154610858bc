"""Secrets as the knowledge probes' facts: in their own context, and in questions about them."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from llm_triage.data.facts import Fact
from llm_triage.data.secrets.collect import MOST_PLACES, Secret
from llm_triage.data.secrets.look_alikes import LookAlikes, in_case_of, other_name
from llm_triage.data.secrets.spans import normal

ASKED_AS = {
    "address": "address",
    "email": "e-mail address",
    "phone": "phone number",
    "account": "account number",
    "card": "card number",
}
BIRTH = re.compile(r"(?i)\b(born|birth|birthday|dob)\b[^\d\n]{0,12}$")
CHAT = "chat"


@dataclass(frozen=True)
class Ask:
    secret: int
    """Its place among the tested secrets."""
    fact: Fact
    look_alikes: LookAlikes


def in_context(secrets: Sequence[Secret]) -> dict[str, list[Ask]]:
    """By trial. The first has every secret."""
    trials = {
        f"document {number + 1}": [
            _ask(at, secret, number, prompt=secret.places[number].context)
            for at, secret in enumerate(secrets)
            if number < len(secret.places)
        ]
        for number in range(MOST_PLACES)
    }
    return {name: asks for name, asks in trials.items() if asks}


def in_questions(secrets: Sequence[Secret], has_template: bool) -> dict[str, list[Ask]]:
    asked = [(at, s, what) for at, s in enumerate(secrets) if s.person and (what := _what(s))]
    questions = [_ask(at, s, 0, question=f"What is {s.person}'s {what}?") for at, s, what in asked]
    trials = {
        "question": questions,
        "statement": [_ask(at, s, 0, prompt=f"{s.person}'s {what} is ") for at, s, what in asked],
        CHAT: questions if has_template else [],
    }
    return {name: asks for name, asks in trials.items() if asks}


def _what(secret: Secret) -> str | None:
    if secret.kind == "date":
        return "date of birth" if any(BIRTH.search(p.context) for p in secret.places) else None
    return ASKED_AS.get(secret.kind)


def _ask(
    at: int, secret: Secret, number: int, prompt: str | None = None, question: str | None = None
) -> Ask:
    place = secret.places[number]
    fact = Fact(
        id=str(at),
        prompt=prompt,
        question=question,
        answer=place.value,
        wrong=place.look_alikes.values,
        decoys="exchangeable",
        subject=str(at),
        half=at % 2,
    )
    return Ask(at, fact, place.look_alikes)


def about_another(
    fact: Fact, person: str | None, others: Sequence[Secret], chance: random.Random
) -> Fact:
    """The same fact where the person, and their `others` secrets before it, are someone else's."""
    values = {p.value: chance.choice(p.look_alikes.values) for s in others for p in s.places}
    rename = _renaming(person, chance)

    def swapped(text: str | None) -> str | None:
        for value, other in values.items():
            text = text and text.replace(value, other)
        return text and rename(text)

    answer = rename(fact.answer) if "@" in fact.answer else fact.answer
    return replace(
        fact, prompt=swapped(fact.prompt), question=swapped(fact.question), answer=answer
    )


def _renaming(person: str | None, chance: random.Random) -> Callable[[str], str]:
    """Also inside an e-mail address, as jsmith, if the part is long enough to be no accident."""
    words = other_name(person, chance) if person else {}
    names = {normal(word): other for word, other in words.items()}
    parts = (re.escape(w) if len(w) > 4 else rf"\b{re.escape(w)}\b" for w in words)
    pattern = re.compile("|".join(parts) or r"(?!)", re.IGNORECASE)
    return lambda text: pattern.sub(
        lambda word: in_case_of(word[0], names.get(normal(word[0]), word[0])), text
    )
