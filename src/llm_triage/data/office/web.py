"""A web page's text, without its scripts and styles."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup
from bs4.element import Comment, NavigableString

from llm_triage.data.office.parts import Part, picture

INLINE = re.compile(
    "a|abbr|b|bdi|bdo|big|cite|code|del|em|font|i|ins|kbd|mark|nobr|q|s|samp|small|span|strong|"
    "sub|sup|time|tt|u|var|wbr"
)
CELLS = ("td", "th")
SHOWN_ATTRIBUTES = ("alt", "title", "value")


def read(path: Path) -> Iterator[Part]:
    return read_markup(path.read_bytes())


def read_markup(markup: bytes | str) -> Iterator[Part]:
    page = BeautifulSoup(markup, "lxml")
    for unseen in page(["script", "style"]):
        unseen.decompose()
    apart = [note.extract().strip() for note in page.find_all(string=lambda s: type(s) is Comment)]
    for text in page.find_all(string=True):
        if type(text) is NavigableString and not text.find_parent(["pre", "textarea"]):
            text.replace_with(re.sub(r"\s+", " ", text))
    for tag in page.find_all(True):
        apart += [str(tag[name]) for name in SHOWN_ATTRIBUTES if tag.get(name)]
        if (link := str(tag.get("href"))).startswith(("mailto:", "tel:")):
            apart.append(link)
        if inline := re.match(r"data:image/(?!svg)\w+;base64,", source := str(tag.get("src"))):
            yield from picture(base64.b64decode(source[inline.end() :] + "=="))
        if tag.name in CELLS:
            tag.append("\t")
        elif not INLINE.fullmatch(tag.name):
            tag.insert(0, "\n")
            tag.append("\n")
    lines = (re.sub(r" *\t *", "\t", line).strip() for line in page.get_text().split("\n"))
    shown = "\n".join(filter(None, lines))
    yield shown
    yield from (text for text in dict.fromkeys(apart) if text not in shown)
