"""A PDF's pages, comments, forms, attachments and properties.

pypdf reads the text and the objects. PDFium reads the text again, as it spaces glyphs otherwise,
and draws what is not text for OCR.
"""

from __future__ import annotations

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium
from pypdf import PageObject, PdfReader
from pypdf.generic import StreamObject

from llm_triage.data.office import pictures
from llm_triage.data.office.lines import across_pages, rejoined, unwrapped
from llm_triage.data.office.parts import Aside, Gap, Member, Part, Unread, aside
from llm_triage.data.office.web import read_markup, xml_values

INVISIBLE = 3  # the rendering mode of the text that OCR lays over a scan
GARBLED = 0.1  # of a page's characters, where a font does not say what its glyphs are
OUTLINES = 150  # curves, which are enough to draw a dozen letters
BLANK_BYTES = 200  # of drawing commands
DOTS_A_POINT, LONGEST_SIDE = 300 / 72, 6000
LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
SIGNATURE = ("/Name", "/Reason", "/Location", "/ContactInfo")
TEXTS = ("/ActualText", "/Alt", "/E", "/Title", "/Subj", "/T", "/TU", "/DV", "/Desc", "/JS", "/URI")
TECHNICAL = ("/Producer", "/Creator", "/CreationDate", "/ModDate", "/PTEX.Fullbanner")
MEDIA = ("/Sound", "/Movie", "/RichMedia", "/3D")


def read(path: Path) -> Iterator[Part]:
    with path.open("rb") as file:
        with _complaints():  # about a table of objects that it then rebuilds
            pdf = PdfReader(file)
        if pdf.is_encrypted and not pdf.decrypt(""):  # many only restrict printing
            yield Unread("encrypted")
            return
        with _complaints() as logged, closing(pdfium.PdfDocument(path)) as drawn:
            drawn.init_forms()
            before, parts = "", list[Part]()
            for number, page in enumerate(pdf.pages):
                with _going_on(parts), closing(drawn[number]) as twin:
                    text = twin.get_textpage().get_text_range().replace("\ufffe", "")
                    parts.extend(chain(_page(page, twin, text), across_pages(before, text)))
                    before = text
            with _going_on(parts):
                parts.extend(_fields(pdf))
            with _going_on(parts):
                parts.extend(part for one in _objects(pdf.root_object) for part in _held(one))
                facts = (pdf.metadata or {}).items()
                parts.extend(Aside(_string(v)) for name, v in facts if name not in TECHNICAL)
        yield from parts
        if logged:
            yield Unread("damaged")


@contextmanager
def _going_on(parts: list[Part]) -> Iterator[None]:
    """A broken page or form does not cost the rest."""
    try:
        yield
    except Exception:  # pypdf raises any kind on a malformed object
        parts.append(Unread("damaged"))


@contextmanager
def _complaints() -> Iterator[list[logging.LogRecord]]:
    """pypdf only logs what it cannot decode, and goes on without it."""
    logger, handler = logging.getLogger("pypdf"), BufferingHandler(10**6)
    before = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING)
    logger.propagate = False
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]


def _page(page: PageObject, twin: Any, again: str) -> Iterator[Part]:
    """`twin` is the page in PDFium, and `again` its text there."""
    operators: Counter[bytes] = Counter()
    marked: list[Part] = []

    def note(operator: bytes, operands: Any, *matrices: object) -> None:
        operators[b"hidden" if operator == b"Tr" and operands[0] == INVISIBLE else operator] += 1
        if operator == b"BDC" and isinstance(operands[-1], dict):
            marked.extend(_held(operands[-1]))

    text = page.extract_text(visitor_operand_before=note).translate(LIGATURES)
    unknown = sum(c == "\ufffd" or not (c.isprintable() or c.isspace()) for c in text)
    legible = bool(text.strip()) and unknown <= GARBLED * len(text)
    if legible:
        yield from unwrapped(text)
        yield from (*map(Aside, again.splitlines()), *rejoined(again))
    yield from marked
    objects = list(_objects([page.get(key) for key in ("/Resources", "/Annots")], within_page=True))
    sizes = [(o["/Width"], o["/Height"]) for o in objects if o.get("/Subtype") == "/Image"]
    pixels = sum(width * height for width, height in sizes)  # a scan may come in thin strips
    painted = pixels > pictures.ICON_SIDE**2 or any(pictures.can_hold_text(*s) for s in sizes)
    inked = any(o.get("/Subtype") in ("/Ink", "/Type3") for o in objects)
    drawn = painted or inked or operators[b"INLINE IMAGE"] or operators[b"c"] > OUTLINES
    content = page.get_contents()
    if not legible and (
        drawn or text.strip() or (content and len(content.get_data()) > BLANK_BYTES)
    ):
        yield from _recognised(twin, True, "no-text")
    elif drawn and (pictures.languages() or not operators[b"hidden"]):
        if not any(
            o.get("/Subtype") == "/Type3" for o in objects
        ):  # such a font may misname glyphs
            for shown in twin.get_objects([pdfium.raw.FPDF_PAGEOBJ_TEXT]):
                pdfium.raw.FPDFTextObj_SetTextRenderMode(shown, INVISIBLE)
        yield from _recognised(twin, pixels >= pictures.LARGE, "pictures")
    for annotation in (one.get_object() for one in page.annotations or []):
        yield _string(annotation.get("/Contents"))
        yield _string(annotation["/A"].get("/URI")) if "/A" in annotation else ""
        for form in _objects(annotation.get("/AP"), within_page=True):
            if isinstance(form, StreamObject) and "/BBox" in form:  # a stamp's words are only here
                yield Aside(page.extract_xform_text(form))  # type: ignore[arg-type]


def _recognised(twin: Any, large: bool, without_ocr: Gap) -> Iterator[Part]:
    if not pictures.languages():
        return iter([Unread(without_ocr)])
    scale = min(DOTS_A_POINT, LONGEST_SIDE / max(twin.get_size()))
    return pictures.recognised(twin.render(scale, grayscale=True).to_pil(), large, without_ocr)


def _fields(pdf: PdfReader) -> Iterator[Part]:
    """Those of an AcroForm, and the data of an XFA form."""
    for name, field in (pdf.get_fields() or {}).items():
        if value := _string(field.get("/V")):
            yield f"{name}: {value}"
    form: Any = pdf.root_object.get("/AcroForm")
    if form and (xfa := form.get_object().get("/XFA")):
        packets = xfa.get_object() if isinstance(xfa.get_object(), list) else [xfa]
        streams = (one.get_object() for one in packets)
        whole = b"".join(one.get_data() for one in streams if isinstance(one, StreamObject))
        yield from xml_values(whole, within=("datasets", "value"))


def _objects(root: Any, within_page: bool = False) -> Iterator[Any]:
    """Every dictionary that can be reached, once. A link leads out of its page."""
    leaving = ("/P", "/Parent", "/A", "/AA", "/Dest", "/V", "/SMask") if within_page else ()
    pending, seen = [root], {}
    while pending:
        one = pending.pop()
        one = one.get_object() if hasattr(one, "get_object") else one
        if isinstance(one, dict | list) and id(one) not in seen:
            seen[id(one)] = one
            if isinstance(one, dict):
                yield one
                one = [value for key, value in one.items() if key not in leaving]
            pending += reversed(one)


def _held(one: Any) -> Iterator[Part]:
    """What an object holds wherever it stands: in an annotation, a bookmark or the tags."""
    yield from (Aside(_string(one[key])) for key in TEXTS + SIGNATURE if key in one)
    if one.get("/Subtype") == "/Widget":  # one that the form does not list
        yield Aside(_string(one.get("/V")))
    for rich in (_string(one[key]) for key in ("/RC", "/RV") if key in one):
        yield from aside(read_markup(rich or " "))
    if "/EF" in one:
        name = _string(one.get("/UF") or one.get("/F")) or "attachment"
        contents = dict.fromkeys(stream.get_object().get_data() for stream in one["/EF"].values())
        yield from (Member.of(name, content) for content in contents)
    if one.get("/Type") == "/Metadata" and isinstance(one, StreamObject):
        held = xml_values(one.get_data(), within=("title", "creator", "description", "subject"))
        yield from aside(held)
    if one.get("/Subtype") in MEDIA:
        yield Unread("unknown-format")


def _string(value: Any) -> str:
    """A text string, a stream of text, or a list of them. A name, such as /Off, is no text."""
    value = value.get_object() if hasattr(value, "get_object") else value
    if isinstance(value, list):
        return ", ".join(map(_string, value))
    if isinstance(value, StreamObject | bytes):
        content = value.get_data() if isinstance(value, StreamObject) else value
        return content.decode("utf-16" if content.startswith(b"\xfe\xff") else "utf-8", "replace")
    return str(value) if isinstance(value, str) and not value.startswith("/") else ""
