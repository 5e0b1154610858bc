"""What plain text holds in a code: escapes, folded lines, and whole files in base64 or uuencode."""

from __future__ import annotations

import binascii
import html
import quopri
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from urllib.parse import unquote

from llm_triage.data.office.formats import is_document
from llm_triage.data.office.lines import rejoined
from llm_triage.data.office.parts import Aside, Member, Part, Unread

COLOUR = r"\x1b\[[\d;]*m"  # of a terminal, in a log
EXPONENT = r"\b\d\.\d{6,20}[Ee]\+?[012]?\d\b"  # a long number, as a spreadsheet exports it
ESCAPES: dict[str, Callable[[str], str]] = {  # the sign of each, and how it is undone
    r"&#?\w{2,8};": html.unescape,
    r"%[0-9A-Fa-f]{2}": unquote,
    r"=(?:[89A-F][0-9A-F]|0[AD]|[234][0D]|\n)": lambda text: as_text(
        quopri.decodestring(text.encode())
    ),
    r"\\[unrt/,;\"]": lambda text: BACKSLASH.sub(_unescaped, text),
    COLOUR: lambda text: re.sub(COLOUR, "", text),
    EXPONENT: lambda text: re.sub(EXPONENT, lambda number: f"{Decimal(number[0]):f}", text),
}
BACKSLASH: re.Pattern[str] = re.compile(r"\\u([0-9a-fA-F]{4})|\\([nrt/,;\"\\])")
FOLDED = re.compile(r"\s*(BEGIN:V[A-Z]+|version: 1|dn::? )", re.I)  # vCard, iCalendar and LDIF
LINE = re.compile(r"(?:.*=\n)*+.*")  # with its soft breaks
BASE64 = re.compile(r"(?<![\w+/])(?:[A-Za-z0-9+/]{56,}+\r?\n)*+[A-Za-z0-9+/]*+={0,2}")
SHORTEST_BASE64 = 16
LONGEST_TOKEN = 4000  # bytes of base64 that may be a key or a signature, and not a file
UUENCODED = re.compile(r"^begin [0-7]{3,4} (.+)\n((?:[ -`]*\n)+?)end$", re.M)


def in_plain_text(text: str) -> Iterator[Part]:
    """All that can be read in it besides the text as it stands."""
    yield from rejoined(text)
    yield from decoded(text)


def decoded(text: str) -> Iterator[Part]:
    if FOLDED.match(text):
        yield Aside(text := re.sub(r"\r?\n[ \t]", "", text))
    for line in LINE.findall(text):
        undone = line
        for sign, undo in ESCAPES.items():
            undone = undo(undone) if re.search(sign, undone) else undone
        if undone != line:
            yield Aside(undone)
    if "-----BEGIN PGP MESSAGE-----" in text:
        yield Unread("encrypted")
        return
    for name, lines in UUENCODED.findall(text):
        yield Member.of(name, b"".join(map(binascii.a2b_uu, lines.splitlines())))
    for run in BASE64.findall(text):
        if len(run) >= SHORTEST_BASE64:
            yield from _base64("".join(run.split()).rstrip("="))


def _base64(run: str) -> Iterator[Part]:
    content = binascii.a2b_base64(run[: len(run) - (len(run) % 4 == 1)] + "==")
    if is_document(content):
        yield Member.of("base64", content)
        return
    with suppress(UnicodeDecodeError):
        if "".join((text := content.decode()).split()).isprintable():
            yield Aside(text)
            yield from decoded(text)
            return
    if len(content) > LONGEST_TOKEN and not re.fullmatch("[0-9A-Fa-f]+|[A-Z]+|[a-z]+", run):
        yield Member.of("base64", content)


def _unescaped(found: re.Match[str]) -> str:
    spaces = {"n": "\n", "r": "\n", "t": "\t"}
    return chr(int(found[1], 16)) if found[1] else spaces.get(found[2], found[2])


def as_text(content: bytes) -> str:
    """For a header or a line, which is too short to guess the encoding of."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")
