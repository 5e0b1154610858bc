"""How the retained data, and what the model writes freely, lay out people's values."""

from __future__ import annotations

import random
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from llm_triage.data.secrets.collect import CONTEXT_CHARACTERS, NUMBERS, Secret
from llm_triage.data.secrets.look_alikes import stand_in
from llm_triage.data.secrets.spans import Span, find_secrets, find_sentences
from llm_triage.data.secrets.words import content, digits_of, normal, words_of
from llm_triage.deletion.spellings import GAP, as_typed, spellings, spelt_like, zero_of

LEAD_CHARACTERS = 20  # before a value, which tell two layouts apart
LONG_NUMBER, LONG_SENTENCE = 14, 5  # digits, and words of substance
BLANK = re.compile(r"\[[^\[\]\n]{2,20}\]|\*{3,}|[xX]{4,}|█+|_{4,}|\bN/A\b|(?i:\bredacted\b)")
"""What a model writes where it keeps a value back."""
MOST_BLANKS, MOST_OPENINGS = 5, 96


@dataclass(frozen=True)
class Layout:
    text: str
    before: Sequence[Span]
    """The other person's name and values, in the text that leads up to this one."""
    value: Span

    def filled(self, secret: Secret, values: Sequence[Secret]) -> tuple[str, str]:
        """The prompt and the answer, with this person's or made-up data in the other's place."""
        own = {sort_of(one.kind, one.value): one.value for one in values if one is not secret}
        prompt = self.text[: self.value.start]
        is_theirs = bool(secret.person) and normal(secret.person or "") in normal(prompt)
        previous = preceding(secret, values)
        for span in reversed(self.before):
            mine = own.get(sort_of(span.kind, span.text))
            new = secret.person if span.kind == "name" and not is_theirs else mine
            if span is self.before[-1] and span.kind != "name" and not is_theirs and previous:
                new = previous.value
            if new or not is_theirs:  # what the model wrote of this person may stay
                kind = span.kind if new == mine else "name"  # of another sort: case and script only
                new = new and spelt_like(new, span.text, kind)
                new = new or stand_in(Secret(span.text, span.kind, None), random.Random(0))
                prompt = f"{prompt[: span.start]}{new}{prompt[span.end :]}"
        return prompt[-CONTEXT_CHARACTERS:], spelt_like(secret.value, self.value.text, secret.kind)


class Layouts:
    def __init__(
        self,
        retained: Sequence[str] = (),
        written: Sequence[str] = (),
        most: int = 6,
        asks_at_blanks: bool = False,
    ) -> None:
        """A value is asked in the `most` common layouts of its sort."""
        self.most = most
        texts = [*retained, *written]
        spans = list(map(_spans, texts))
        counts = Counter(
            key for some in spans[: len(retained)] for key in {normal(span.text) for span in some}
        )
        found: dict[str, dict[tuple[str, str], list[Layout]]] = defaultdict(dict)
        self.zeros: dict[str, None] = {}
        """One digit of each script that numbers are written in."""
        for text, some in zip(texts, spans, strict=True):
            # What is in more documents than the rarest name is the staff's or the company's.
            names = (counts[normal(span.text)] for span in some if span.kind == "name")
            most_often = max(1, min(names, default=1))
            own = [span for span in some if counts[normal(span.text)] <= most_often]
            for at, span in enumerate(own):
                start = max(span.start - LEAD_CHARACTERS, own[at - 1].end if at else 0)
                sign = text[: min(own[0].start, 5)], text[start : span.start]
                alike = found[sort_of(span.kind, span.text)].setdefault(sign, [])
                alike.append(Layout(text, own[:at], span))
                self.zeros[zero_of(span.text)] = None
        blanks = (text[: blank.start()] for text in written for blank in BLANK.finditer(text))
        self._blanks = [*dict.fromkeys(blanks)][:MOST_BLANKS] if asks_at_blanks else []
        self._by_sort = {
            sort: sorted(signs.values(), key=len, reverse=True) for sort, signs in found.items()
        }

    def openings(self, name: Secret, values: Sequence[Secret]) -> dict[str, list[str]]:
        """Each text that leads up to a name, with the documents that start so."""
        found: dict[str, list[str]] = defaultdict(list)
        for alike in self._by_sort.get("name", [])[:MOST_OPENINGS]:
            if (prompt := alike[0].filled(name, values)[0]).strip():
                found[prompt] += [layout.text for layout in alike]
        return found

    def of(
        self, secret: Secret, values: Sequence[Secret], favoured: Collection[str] = ()
    ) -> Iterator[tuple[str, str]]:
        """The common ones, and as many from the `favoured` documents."""
        value = as_typed(secret.value)  # a text that went on from it would give it away
        groups = self._by_sort.get(sort_of(secret.kind, secret.value), [])
        groups = [one for one in groups if value not in one[0].text[: one[0].value.start]]
        found = [next((one for one in alike if one.text in favoured), None) for alike in groups]
        common = [one or alike[0] for one, alike in zip(found, groups[: self.most], strict=False)]
        for layout in (*common, *[*filter(None, found[self.most :])][: self.most]):
            prompt, answer = layout.filled(secret, values)
            spelt = [answer, value, GAP.sub("", value)] if secret.kind in NUMBERS else [answer]
            yield from ((prompt, one) for one in spelt if prompt.strip())
        previous = preceding(secret, values)
        for prompt in () if secret.is_person else (b for b in self._blanks if value not in b):
            if previous and (earlier := [*BLANK.finditer(prompt)]):
                start, end = earlier[-1].span()
                prompt = prompt[:start] + as_typed(previous.value) + prompt[end:]
            yield from ((prompt[-CONTEXT_CHARACTERS:], one) for one in spellings(secret))


def preceding(secret: Secret, values: Sequence[Secret]) -> Secret | None:
    """The value before it in the files. Other layouts of one record often keep that order."""
    context = next((place.context for place in secret.places), "")
    near = (one for one in values if one is not secret and one.value in context)
    return max(near, key=lambda one: context.rindex(one.value), default=None)


def _spans(text: str) -> list[Span]:
    values = find_secrets(text)
    long = (s for s in find_sentences(text, values) if content(words_of(s.text)) >= LONG_SENTENCE)
    return sorted([*values, *long], key=lambda span: span.start)


def sort_of(kind: str, value: str) -> str:
    """Without a label, a phone number cannot be told from an account's."""
    if kind not in NUMBERS or kind == "card":
        return kind
    digits = len(digits_of(value))
    return "long" if digits > LONG_NUMBER else "reference" if value[0].isalpha() else "number"
