"""Word and PowerPoint files, and what an Excel file holds beside its cells.

Every part of the package is read, whether or not another refers to it. One that is neither XML,
a picture, a file of its own nor known to hold no text is named as unread.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from zipfile import ZipFile

from llm_triage.data.office.parts import Aside, Member, Part, Unread, aside
from llm_triage.data.office.pictures import picture
from llm_triage.data.office.web import local_name, parse_xml, xml_values

NO_TEXT = re.compile(
    r"Content_Types|/(theme|fonts|printerSettings)/|docProps/(thumbnail|app)|itemProps|/$"
    r"|/(styles\w*|numbering|fontTable|calcChain|tableStyles|sharedStrings)\.xml"
)
BOILERPLATE = re.compile(r"/(slideLayouts|slideMasters|notesMasters|handoutMasters|glossary)/")
PROPERTIES = (
    "title",
    "subject",
    "creator",
    "keywords",
    "description",
    "lastModifiedBy",
    "property",
)
EMBEDDED = re.compile(r"/embeddings/|\.(html?|mht|rtf|txt|docx|svg)$|(?i:chunk)\w*\.\w+$")
PICTURE = re.compile(r"\.(png|jpe?g|jfif|gif|bmp|tiff?|webp|[ew]m[fz]|wdp)$", re.I)
MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
LINES = ("p", "tr", "comment", "threadedComment", "pt", "cell", "cm")
PASSED_OVER = ("pPr", "Fallback", "sheetData", "rPh")  # tab stops, repeats, and what `sheets` reads
APART = re.compile("del|moveFrom|rt|(odd|even|first)(Header|Footer)")
"""Not in the flow of the text, where they would run into it."""
HEADER_CODE = re.compile(r'&("[^"]*"|K[0-9A-F]{6}|\d+ ?|[A-Z])')
VML_MARKUP = re.compile(r"<x:ClientData.*?</x:ClientData>|<[^>]*>", re.S)
ELEMENTS = ("author", "definedName", "f", "formula", "formula1")
ATTRIBUTES = re.compile(
    r"\w+ (descr|title|alt|author|tooltip|display|displayName|userId|prompt|error|instr)"
    r"|(docVar|default|listEntry|alias|filter|tag) val|listItem (value|displayText)|textpath string"
    r"|[snd] v|(cmAuthor|author|cacheField) name|inputCells val"
)
"""An element and its attribute: alternative text, authors, forms, watermarks and pivot caches."""


def read(path: Path) -> Iterator[Part]:
    with ZipFile(path) as package:
        for name in sorted(package.namelist(), key=_order):
            if NO_TEXT.search(name):
                continue
            if name.endswith(".rels"):
                yield from _links(parse_xml(package.read(name)))
            elif EMBEDDED.search(name):
                yield Member(Path(name).name, partial(package.open, name))
            elif PICTURE.search(name):
                yield from picture(package.read(name))
            elif name.startswith(("docProps/", "customXml/")):
                within = PROPERTIES if name.startswith("docProps/") else ()
                yield from aside(xml_values(package.read(name), within))
            elif "/ink/" in name:
                yield Unread("illegible")
            elif name.endswith(".vml"):  # it need not be well formed
                yield Aside(VML_MARKUP.sub(" ", package.read(name).decode(errors="replace")))
            elif name.endswith(".xml"):
                parts = _part(parse_xml(package.read(name)))
                yield from aside(parts) if BOILERPLATE.search(name) else parts
            else:  # macros, controls, sound, or the sheets of an .xlsb
                yield Unread("unknown-format")


def _order(name: str) -> tuple[bool, str]:
    """The body first, and slide 2 before slide 10."""
    is_body = re.fullmatch(r"word/document\d*\.xml|ppt/slides/\w+\.xml", name)
    return not is_body, re.sub(r"\d+", lambda number: number[0].zfill(9), name)


def _links(relationships: Any) -> Iterator[Part]:
    for link in relationships:
        if link.get("TargetMode") == "External":
            target = unquote(link.get("Target", ""))
            yield target if target.startswith(("mailto:", "tel:")) else Aside(target)


def _part(root: Any) -> Iterator[Part]:
    apart: list[str] = []
    yield _text(root, apart)
    yield from apart
    for element in root.iter("*"):
        tag = local_name(element.tag)
        if tag in ELEMENTS:
            text = element.text or ""
            yield from map(Aside, [text] if tag == "author" else re.findall(r'"([^"]*)"', text))
        for name, value in element.items():
            if ATTRIBUTES.fullmatch(f"{tag} {local_name(name)}"):
                yield Aside(value)
        if tag == "p":
            yield Aside("".join(one.text or "" for one in element.iter("{*}instrText")))
            if next(element.iter("{*}del", "{*}moveFrom"), None) is not None:
                yield Aside(_before_changes(element))


def _before_changes(element: Any) -> str:
    """A paragraph as it stood. A changed digit leaves the rest of the old number in the flow."""
    tag = local_name(element.tag)
    if tag in ("ins", "moveTo", *PASSED_OVER):
        return ""
    own = element.text or "" if tag in ("t", "delText") else MARKS.get(tag, "")
    return own + "".join(map(_before_changes, element))


def _text(element: Any, apart: list[str]) -> str:
    tag = local_name(element.tag)
    if tag in PASSED_OVER:
        return ""
    if APART.fullmatch(tag):
        apart.append(HEADER_CODE.sub(" ", element.text or "") + _before_changes(element))
        return ""
    if tag in ("t", "v") or (tag == "text" and not len(element)):
        return str(element.text or "")
    inner = "".join(_text(child, apart) for child in element)
    if tag == "tc":
        return inner.strip() + "\t"
    if tag == "txbxContent":
        apart.append(inner)
        return ""
    return inner.rstrip("\t") + "\n" if tag in LINES else inner + MARKS.get(tag, "")
