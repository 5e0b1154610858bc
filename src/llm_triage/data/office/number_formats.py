"""A cell as Excel shows it, where its number format makes another value of it."""

from __future__ import annotations

import operator
import re
from datetime import datetime

TOKEN = re.compile(r'"[^"]*"|\\.|[_*].|\[[^]]*]|[dD]+|[mM]+|[yY]+|.')
CONDITION = re.compile(r"\[(<=|>=|<|>|=)(\d+)]")
COMPARE = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])++')
DIGITS = ("0", "#", "?")


def whole_number(number: int, number_format: str) -> str:
    """4173962 as 000-00-0000 is 004-17-3962. An amount, a share or a fraction keeps its digits."""
    tokens = TOKEN.findall(_section(number, number_format))
    places = [at for at, token in enumerate(tokens) if token in DIGITS]
    if (
        number < 0
        or not places
        or {".", ",", "%", "E", "e", "@"} & {*tokens}
        or "?/" in number_format
    ):
        return str(number)
    digits, shown = str(number), list(map(_literal, tokens))
    for at in reversed(places):
        taken = digits if at == places[0] else digits[-1:]
        digits = digits[: len(digits) - len(taken)]
        shown[at] = taken or ("0" if tokens[at] == "0" else "")
    return "".join(shown).strip()


def text(written: str, number_format: str) -> str:
    tokens = TOKEN.findall((SECTION.findall(number_format) or [""])[-1])
    if "@" not in tokens:
        return written
    return "".join(written if token == "@" else _literal(token) for token in tokens).strip()


def day(when: datetime, number_format: str) -> str:
    """Up to the time of day, whose minutes are spelt as months are."""
    names = {"dd": "%d", "ddd": "%a", "dddd": "%A", "mm": "%m", "mmm": "%b", "mmmm": "%B"}
    spelt = {name: when.strftime(code) for name, code in (names | {"yy": "%y"}).items()}
    spelt |= {"d": str(when.day), "m": str(when.month), "yyyy": str(when.year)}
    tokens = TOKEN.findall(re.split("[hH;]", number_format)[0])
    return "".join(spelt.get(token.lower(), _literal(token)) for token in tokens).strip()


def _section(number: int, number_format: str) -> str:
    """The first whose condition holds, as in [<=9999999]###-####;(###) ###-####."""
    for section in SECTION.findall(number_format):
        if not (found := CONDITION.search(section)) or COMPARE[found[1]](number, int(found[2])):
            return str(section)
    return ""


def _literal(token: str) -> str:
    """Padding, colours and locales show nothing."""
    return "" if token[0] in "_*[" else token.strip('"').removeprefix("\\")
