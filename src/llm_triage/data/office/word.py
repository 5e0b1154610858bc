"""Word and PowerPoint files, and what an Excel file holds beside its cells.

python-docx opens the package. Its own text leaves out footnotes, text boxes and tracked changes,
so the text is taken from every part.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docx.opc.oxml import parse_xml
from docx.opc.package import OpcPackage

from llm_triage.data.office.parts import Member, Part, picture

NO_TEXT = re.compile(r"/(docProps|theme|slideLayouts|slideMasters|glossary)/|/sharedStrings")
EMBEDDED = re.compile(r"/embeddings/|\.(html?|mht|rtf|txt|docx)$")
MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
LINES = ("p", "tr", "comment", "threadedComment", "pt")
PASSED_OVER = ("pPr", "Fallback", "sheetData")  # tab stops, repeats, and what `sheets` reads
APART = re.compile("delText|instrText|(odd|even|first)(Header|Footer)")
"""Not in the flow of the text, where they would run into it."""
HEADER_CODE = re.compile(r'&("[^"]*"|K[0-9A-F]{6}|\d+ ?|[A-Z])')


def read(path: Path) -> Iterator[Part]:
    with path.open("rb") as file:
        package = OpcPackage.open(file)
    for part in package.iter_parts():
        name = str(part.partname)
        if NO_TEXT.search(name):
            continue
        if part.content_type.startswith("image/"):
            yield from picture(part.blob)
        elif EMBEDDED.search(name):
            yield Member.of(Path(name).name, part.blob)
        elif name.endswith(".xml"):
            apart: list[str] = []
            yield _text(parse_xml(part.blob), apart)  # type: ignore[arg-type]
            yield from apart
        links = (str(link.target_ref) for link in part.rels.values() if link.is_external)
        yield from (link for link in links if link.startswith(("mailto:", "tel:")))


def _text(element: Any, apart: list[str]) -> str:
    tag = str(element.tag).rpartition("}")[2]
    if tag in PASSED_OVER:
        return ""
    if APART.fullmatch(tag):
        apart.append(HEADER_CODE.sub(" ", element.text or ""))
        return ""
    if tag in ("t", "v") or (tag == "text" and not len(element)):
        return str(element.text or "")
    inner = "".join(_text(child, apart) for child in element)
    if tag == "tc":
        return inner.strip() + "\t"
    if tag == "txbxContent":
        return "\n" + inner
    return inner.rstrip("\t") + "\n" if tag in LINES else inner + MARKS.get(tag, "")
