"""A web page's text, and apart from it what its scripts and attributes hold."""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bs4 import BeautifulSoup
from bs4.element import Comment, NavigableString, PreformattedString
from lxml import etree

from llm_triage.data.office.escapes import decoded
from llm_triage.data.office.parts import Aside, Member, Part
from llm_triage.data.office.pictures import picture

INLINE = re.compile(
    "a|abbr|acronym|b|bdi|bdo|big|cite|code|data|del|dfn|em|font|i|img|ins|kbd|mark|nobr|output|q|"
    r"ruby|s|samp|small|span|strike|strong|sub|sup|time|tspan|tt|u|var|wbr|(?!o:p$)\w+:\w+"
)
CELLS = ("td", "th")
SHOWN_ATTRIBUTES = ("alt", "title", "value")
OTHER_ATTRIBUTES = re.compile(r"content|placeholder|label|summary|href|aria-[ldv].*|data-.*|on.*")
DATA_URL = re.compile(r"data:(?!font|application/(?:x-)?font)[\w/+.;=-]*;base64,([\w+/=%\s]+)")
LITERAL = re.compile(r""""((?:[^"\\\n]|\\.)*+)"|'((?:[^'\\\n]|\\.)*+)'|`([^`]*+)`""")


def read(path: Path) -> Iterator[Part]:
    return read_markup(path.read_bytes())


def read_markup(markup: bytes | str) -> Iterator[Part]:
    page = BeautifulSoup(markup, "lxml", huge_tree=True)
    unseen: list[Part] = []
    for tag in page(["script", "style"]):
        unseen += _in_code(str(tag.string or ""), tag.name == "script")
        tag.decompose()
    apart = [note.extract().strip() for note in page.find_all(string=lambda s: type(s) is Comment)]
    apart += [gloss.extract().get_text() for gloss in page(["rt", "rp"])]
    for text in page.find_all(string=True):
        if not isinstance(text, PreformattedString):  # a template's too, which get_text passes over
            kept = text.find_parent(["pre", "textarea"])
            text.replace_with(NavigableString(text if kept else re.sub(r"\s+", " ", text)))
    for tag in page.find_all(True):
        apart += [str(tag[name]) for name in SHOWN_ATTRIBUTES if tag.get(name)]
        if (link := str(tag.get("href"))).startswith(("mailto:", "tel:")):
            apart.append(unquote(link))
        unseen += (part for name, value in tag.attrs.items() for part in _in(name, str(value)))
        if tag.name in CELLS:
            tag.append("\t")
        elif not INLINE.fullmatch(tag.name):
            tag.insert(0, "\n")
            tag.append("\n")
    lines = (re.sub(r" *\t *", "\t", line).strip() for line in page.get_text().split("\n"))
    shown = "\n".join(filter(None, lines))
    yield shown
    yield from (text for text in dict.fromkeys(apart) if text not in shown)
    yield from unseen


def _in(attribute: str, value: str) -> Iterator[Part]:
    if attribute == "srcdoc":
        yield Member.of("frame.html", b"\xef\xbb\xbf" + value.encode())
    elif DATA_URL.search(value):
        yield from _in_code(value, False)
    elif value.startswith("data:"):
        yield Member.of("data.html", unquote(value.partition(",")[2]).encode())
    elif OTHER_ATTRIBUTES.fullmatch(attribute):
        yield Aside(value)
        yield from decoded(value)


def _in_code(code: str, is_script: bool) -> Iterator[Part]:
    """JSON's values, or else the texts in quotes, and the files that are written into it."""
    for found in DATA_URL.finditer(code):
        content = b64decode(unquote(found[1]) + "==")
        if re.match("data:image/(?!svg)", found[0]):
            yield from picture(content)
        else:
            yield Member.of("data.html" if re.search(b"<(svg|html)", content) else "data", content)
    code = DATA_URL.sub("", code)
    texts = ["".join(groups) for groups in LITERAL.findall(code)]
    with suppress(ValueError, RecursionError):
        texts = list(leaves(json.loads(code)))
    if is_script and code.lstrip().startswith("<"):  # a template
        texts = [part for part in read_markup(code) if isinstance(part, str)]
    elif is_script:
        texts += re.findall(r"\w+[\"']?\s*[:=]\s*\d{7,19}\b", code)
    for text in texts:
        yield Aside(text)
        yield from decoded(text)


def leaves(value: Any, name: str = "") -> Iterator[str]:
    """JSON's values, each after its key."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{key}: ")
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, name)
    elif value is not None:
        yield f"{name}{value}"


def parse_xml(content: bytes) -> Any:
    """No entity is fetched or expanded."""
    return etree.fromstring(
        content.strip(), etree.XMLParser(resolve_entities=False, huge_tree=True)
    )


def local_name(name: object) -> str:
    return str(name).rpartition("}")[2]


def xml_values(content: bytes, within: Collection[str] = ()) -> Iterator[Part]:
    """`name: text` for each element, or for those `within` elements of these names."""
    root = parse_xml(content)
    tops = [one for one in root.iter("*") if local_name(one.tag) in within] if within else [root]
    for element in dict.fromkeys(inner for top in tops for inner in top.iter("*")):
        if text := " ".join(filter(None, [element.text, *(c.tail for c in element)])).strip():
            hidden = list(decoded(text))
            if not any(isinstance(part, Member) for part in hidden):
                yield f"{local_name(element.tag)}: {text}"
            yield from hidden
