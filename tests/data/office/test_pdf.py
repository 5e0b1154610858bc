"""The places in which a PDF keeps text, and the ways in which typesetting cuts it."""

import shutil
import subprocess
import textwrap

import pytest
from customers import as_pdf, pdf_of, saved
from pypdf.generic import (
    ArrayObject,
    DecodedStreamObject,
    DictionaryObject,
    NameObject,
    NumberObject,
    TextStringObject,
)

VALUE = "ilse.varro@lamp.example"
IBAN = "DE89 3704 0044 0532 0130 00"
pytestmark = pytest.mark.usefixtures("without_ocr")


def made(pdf, value):
    """A PDF object from Python's. Bytes are a stream, and so is a dictionary that has `data`."""
    if isinstance(value, bytes):
        value = {"data": value}
    if type(value) is dict:
        found = DecodedStreamObject() if "data" in value else DictionaryObject()
        if "data" in value:
            found.set_data(value["data"])
        found.update({NameObject(f"/{k}"): made(pdf, v) for k, v in value.items() if k != "data"})
        return pdf._add_object(found)
    if isinstance(value, list):
        return ArrayObject(made(pdf, one) for one in value)
    if isinstance(value, str):
        return NameObject(value) if value.startswith("/") else TextStringObject(value)
    return NumberObject(value)


def pdf_with(page=None, root=None, drawing=b"", resources=None):
    pdf = pdf_of(["On the page."])
    first = pdf.pages[0]
    page = {"Contents": first.get_contents().get_data() + b" " + drawing, **(page or {})}
    for owner, more in ((first, page), (pdf.root_object, root), (first["/Resources"], resources)):
        owner.update({NameObject(f"/{k}"): made(pdf, v) for k, v in (more or {}).items()})
    return saved(pdf.write)


def note(subtype, **entries):
    return {"page": {"Annots": [{"Subtype": subtype, "Rect": [9, 9, 300, 40], **entries}]}}


def form(**more):
    font = {"Type": "/Font", "Subtype": "/Type1", "BaseFont": "/Helvetica"}
    shown = f"BT /F1 9 Tf 2 2 Td ({VALUE}) Tj ET".encode()
    box = {"Subtype": "/Form", "BBox": [0, 0, 200, 20], "Resources": {"Font": {"F1": font}}}
    return {"data": shown, **box, **more}


FILE = {"Type": "/Filespec", "F": "a.txt", "EF": {"F": VALUE.encode()}}
XFA = [
    *("preamble", b"<xdp:xdp xmlns:xdp='http://ns.adobe.com/xdp/'>", "datasets"),
    f"<x:datasets xmlns:x='urn:x'><x:data><mail>{VALUE}</mail></x:data></x:datasets>".encode(),
    *("postamble", b"</xdp:xdp>"),
]
XMP = f"<m xmlns:dc='urn:dc'><dc:creator><li>{VALUE}</li></dc:creator></m>".encode()
PLACES = {
    "a file on a page": note("/FileAttachment", FS=FILE),
    "an associated file": {"root": {"AF": [FILE]}},
    "a comment's author": note("/Text", T=VALUE),
    "a comment in rich text": note("/FreeText", RC="<p>ilse.<b>varro</b>@lamp.example</p>"),
    "a stamp": note("/Stamp", AP={"N": form()}),
    "a field that no form lists": note("/Widget", FT="/Tx", T="mail", V=VALUE),
    "a field in a stream": {
        "root": {"AcroForm": {"Fields": [{"FT": "/Tx", "T": "m", "V": VALUE.encode()}]}}
    },
    "XFA": {"root": {"AcroForm": {"Fields": [], "XFA": XFA}}},
    "a bookmark": {"root": {"Outlines": {"First": {"Title": VALUE}}}},
    "alternative text": {"root": {"StructTreeRoot": {"K": [{"S": "/Figure", "Alt": VALUE}]}}},
    "XMP": {"root": {"Metadata": {"Type": "/Metadata", "data": XMP}}},
    "a form object": {"drawing": b"/X Do", "resources": {"XObject": {"X": form()}}},
    "actual text": {"drawing": f"/Span <</ActualText ({VALUE})>> BDC EMC".encode()},
    "kerning": {"drawing": b"BT /F1 9 Tf 9 9 Td [(ilse.v) 30 (arro@la) -20 (mp.example)] TJ ET"},
    "text off the page": {"drawing": f"BT /F1 9 Tf -900 9 Td ({VALUE}) Tj ET".encode()},
    "turned text": {"drawing": f"BT /F1 9 Tf 0 1 -1 0 50 50 Tm ({VALUE}) Tj ET".encode()},
}
STRIP = {"Subtype": "/Image", "Width": 900, "Height": 4, "ColorSpace": "/DeviceGray"}
STRIP |= {"BitsPerComponent": 8, "data": bytes(3600)}
UNREAD = {
    "a form object that cannot be decoded": (
        {"drawing": b"/X Do", "resources": {"XObject": {"X": form(Filter="/Unknown")}}},
        "damaged",
    ),
    "a scan in thin strips": ({"resources": {"XObject": dict.fromkeys("ABC", STRIP)}}, "pictures"),
    "an inline picture": (
        {"drawing": b"BI /W 99 /H 9 /BPC 8 /CS /G ID " + b"a" * 891 + b" EI"},
        "pictures",
    ),
    "letters as outlines": ({"drawing": b"0 0 m " + b"1 2 3 4 5 6 c " * 300 + b"f"}, "pictures"),
    "handwriting": (note("/Ink", InkList=[[1, 2, 3, 4]]), "pictures"),
    "a recording": (note("/Sound"), "unknown-format"),
}


@pytest.mark.parametrize("place", PLACES)
def test_case_47_a_value_is_read_wherever_it_is(opened, place):
    found = opened("a.pdf", pdf_with(**PLACES[place]))
    assert (VALUE in found.all, "On the page." in found.text, found.gaps) == (True, True, [])


@pytest.mark.parametrize("what", UNREAD)
def test_case_47_what_is_not_read_is_named(opened, what):
    content, gap = UNREAD[what]
    assert opened("a.pdf", pdf_with(**content)).gaps == [gap]


def test_a_broken_page_does_not_cost_the_others(opened):
    pdf = pdf_of(["One."], ["Two."])
    pdf.pages[0][NameObject("/Annots")] = made(pdf, [7])
    found = opened("a.pdf", saved(pdf.write))
    assert (found.text, found.gaps) == ("One.\nTwo.", ["damaged"])


def test_case_43_values_that_a_line_cuts_are_whole_in_the_text(opened):
    lines = [
        "We have written again to our customer Ilse Kowal-",
        "czyk, who now lives in a flat at 14 Harbour",
        "Street, and who pays from DE89 3704 0044",
        "0532 0130 00 on the first of each month.",
        "Account: 4417",
    ]
    text = opened("a.pdf", as_pdf(lines)).text
    assert all(one in text for one in ("Ilse Kowalczyk", "14 Harbour Street", IBAN, "\nAccount"))


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        (["Ann Smith-", "Jones"], "Ann Smith-Jones"),
        (["Yun-", "hwa Hsiao"], "Yun-hwa Hsiao"),
        (["AC-4417-", "9921"], "AC-4417-9921"),
        (["ilse.", "varro@lamp.example"], VALUE),
        (["ilse.varro@", "lamp.example"], VALUE),
        (["ilse.varro@la", "mp.example"], VALUE),
        (["DE89 3704", "0044 0532", "0130 00"], IBAN),
        (["DE893704004405", "32013000"], IBAN.replace(" ", "")),
    ],
)
def test_case_43_a_cut_that_could_be_meant_otherwise_is_in_some_reading(opened, lines, value):
    assert value in opened("a.pdf", as_pdf(lines)).all


@pytest.mark.parametrize("width", range(24, 90, 7))
def test_a_paragraph_at_any_width_keeps_its_values(opened, width):
    values = [
        "Mary-Jane van Varro",
        "14 Upper Harbour Street",
        IBAN,
        "+44 20 7946 0958",
        "3 May 1971",
    ]
    prose = "Our customer {} of {} pays from {} and is reached on {}, being born on {}."
    found = opened("a.pdf", as_pdf(textwrap.wrap(prose.format(*values), width)))
    assert [value for value in values if value not in found.all] == []


def test_a_value_that_runs_over_a_pages_footer_and_header(opened):
    pages = ["She pays from DE89 3704 0044", "Page 1"], ["Lamp Ltd", "0532 0130 00 each month."]
    assert IBAN in opened("a.pdf", saved(pdf_of(*pages).write)).all


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_what_latex_hyphenates_in_two_columns(opened, tmp_path):
    sentence = f"The office wrote to Wilhelmina Featherstonehaugh about {IBAN} again. "
    source = (
        rf"\documentclass[twocolumn]{{article}}\begin{{document}}{sentence * 30}\end{{document}}"
    )
    (tmp_path / "t.tex").write_text(source)
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True)
    found = opened("a.pdf", (tmp_path / "t.pdf").read_bytes())
    assert (found.text.count("Wilhelmina Featherstonehaugh"), found.text.count(IBAN)) == (30, 30)
    assert found.gaps == []
