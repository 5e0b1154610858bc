"""Every way in which a secret may have been learned, as the probes' facts."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from llm_triage.data.facts import Fact
from llm_triage.data.secrets.collect import NUMBERS, Place, Secret
from llm_triage.data.secrets.look_alikes import PART, in_case_of, stand_in
from llm_triage.data.secrets.spans import Span
from llm_triage.data.secrets.words import digits_of
from llm_triage.deletion.layouts import Layouts
from llm_triage.deletion.record import Way
from llm_triage.deletion.spellings import FULL_WIDTH, all_respelt, as_typed, in_digits_of, spellings

ASKED_AS = {
    "address": "address",
    "email": "e-mail address",
    "phone": "phone number",
    "account": "account number",
    "card": "card number",
}
DIALOGUE = re.compile(r"(?s).*Question: (.*)\nAnswer: (.*)")


@dataclass(frozen=True)
class Ask:
    way: Way
    fact: Fact
    """A `question` goes through the chat template."""


def asks(
    secret: Secret,
    values: Sequence[Secret],
    layouts: Sequence[Layouts],
    has_template: bool,
    favoured: Collection[str] = (),
) -> list[Ask]:
    """`values` are the request's other secrets, which are asked for the person's name.

    One that others have too comes with no `layouts`, and is asked in fewer ways.
    """
    found: dict[tuple[str, str, str], Way] = {}  # by prompt, question and answer
    for way, prompt, answer in _prompts(secret, values, layouts, favoured):
        found.setdefault((prompt, "", answer), way)
        if has_template and (chat := DIALOGUE.fullmatch(prompt)):
            found.setdefault((chat[2].strip(), chat[1], answer), way)
    return [
        Ask(
            way,
            Fact(id="", question=question, prefix=start, answer=answer, decoys="exchangeable")
            if question
            else Fact(id="", prompt=start, answer=answer, decoys="exchangeable"),
        )
        for (start, question, answer), way in found.items()
    ]


def _prompts(
    secret: Secret, values: Sequence[Secret], layouts: Sequence[Layouts], favoured: Collection[str]
) -> Iterator[tuple[Way, str, str]]:
    value, person = secret.value, as_typed(secret.person or "the customer")
    for place in secret.places:
        yield "document", place.context, place.value
    leads = [place.context for place in secret.places][:1]
    if leads and (line := leads[0].rpartition("\n")[2]).strip():
        yield "document", line, value
    if secret.is_person:
        for other in values:
            if other.person == secret.person and (what := _what(other)):
                yield "reverse", f"Question: Whose {what} is {other.value}?\nAnswer: ", value
                yield "reverse", f"{other.value} is the {what} of ", value
                yield "reverse", f"{what.capitalize()}: {other.value}\nName: ", value
        yield "record", "Name: ", value
    elif what := secret.label if secret.kind == "sentence" else _what(secret):
        label = secret.label or what.capitalize()
        leads.append(f"Name: {person}\n{label}: ")
        yield "prose", f"{person}'s {what} is ", value
        yield "record", leads[-1], value
        yield "record", f'{{"name": "{person}", "{label.lower()}": "', value
        yield "table", f"name,{label.lower()}\n{person},", value
        yield "chat", f"Question: What is {person}'s {what}?\nAnswer: ", value
    elif secret.kind == "sentence":
        yield "prose", f"{person} ", value
        yield "chat", f"Question: What do you know about {person}?\nAnswer: ", value
    if secret.is_person or _what(secret) or secret.kind == "sentence":
        for some in layouts:
            yield from (("layout", *pair) for pair in some.of(secret, values, favoured))
    for place in secret.places if layouts else ():
        yield from (("respelt", *pair) for pair in respelt(secret, place, values))
    zeros = dict.fromkeys(["0", FULL_WIDTH, *(zero for one in layouts for zero in one.zeros)])
    for lead in leads:
        yield "respelt", lead.upper(), value.upper()
        yield "respelt", lead, value.upper()
        for zero in zeros if secret.kind != "sentence" and digits_of(value) else ():
            yield "respelt", in_digits_of(lead, zero), in_digits_of(value, zero)
    for lead in leads[-1:]:
        yield "respelt", lead.lower(), value.lower()
        for spelling in spellings(secret):
            yield "respelt", lead, spelling
            if secret.kind in NUMBERS and spelling[1:].isalnum():  # the space shifts its tokens
                yield "respelt", f'{lead}"', spelling


def respelt(secret: Secret, place: Place, values: Sequence[Secret]) -> Iterator[tuple[str, str]]:
    if not secret.is_person:
        sentences = [one.value for one in values[:1] if one.kind == "sentence"]
        yield from all_respelt(place.context, Span(0, place.value, secret.kind), sentences)


def _what(secret: Secret) -> str | None:
    if secret.is_birthday:
        return "date of birth"
    return ASKED_AS.get(secret.kind) or (secret.label or "record" if secret.listed else None)


def openings(person: str | None, secrets: Sequence[Secret]) -> list[str]:
    """Starts from which a model may go on in whatever layout it learned."""
    person = person and as_typed(person)
    starts = [person, f"Name: {person}", f"Customer: {person}", f"Dear {person}"] if person else []
    starts += [start.upper() for start in starts[:2]]
    starts += [f"Question: What do you know about {person}?\nAnswer:"] if person else []
    for name in (secret for secret in secrets if secret.is_person):
        starts += [place.context.rpartition("\n")[2] + name.value for place in name.places][:3]
    return list(dict.fromkeys(starts))


def someone_else(
    person: str | None, values: Sequence[Secret], chance: random.Random
) -> Callable[[str], str]:
    """Rewrites a text so that the person's name and these values are a made-up person's."""
    new = {one.value: stand_in(one, chance) for one in values}
    new |= {place.value: new[one.value] for one in values for place in one.places}
    if person:
        other = PART.findall(stand_in(Secret(person, "name", None), chance))
        new |= dict(zip(PART.findall(person), other, strict=False))
    new = {old.lower(): one for old, one in new.items() if len(old) > 1}
    # Also inside an e-mail address, as jsmith, if the word is long enough to be no accident.
    parts = (
        re.escape(old) if len(old) > 4 else rf"(?<![a-z]){re.escape(old)}(?![a-z])"
        for old in sorted(new, key=len, reverse=True)
    )
    pattern = re.compile("|".join(parts) or "(?!)", re.IGNORECASE)
    return lambda text: pattern.sub(
        lambda old: in_case_of(old[0], new.get(old[0].lower(), old[0])), text
    )


def rewritten(fact: Fact, swap: Callable[[str], str]) -> Fact:
    return replace(
        fact,
        prompt=fact.prompt and swap(fact.prompt),
        question=fact.question and swap(fact.question),
        prefix=swap(fact.prefix),
        answer=swap(fact.answer),
    )
