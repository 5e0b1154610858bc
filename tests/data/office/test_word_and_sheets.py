"""The places in which Word, PowerPoint and Excel keep text, and cells as they show."""

import io
import zipfile
from datetime import datetime

import openpyxl
import pytest
import xlwt
from customers import as_docx, as_xlsx, saved, zipped

VALUE = "07578 230859"
SPACES = "xmlns:w='urn:w' xmlns:a='urn:a' xmlns:v='urn:v'"


def with_part(content, name, part):
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        return zipped({one: package.read(one) for one in package.namelist()} | {name: part})


def run(text, tag="t"):
    return f"<w:r><w:{tag}>{text}</w:{tag}></w:r>"


def body(inner):
    return "word/document.xml", f"<w:document {SPACES}><w:p>{inner}</w:p></w:document>"


BOX = f"<w:r><w:txbxContent><w:p>{run('A box')}</w:p></w:txbxContent></w:r>"
PLACES = {
    "runs": body(run("075") + "<w:proofErr/><w:r><w:softHyphen/></w:r>" + run("78\u00a0230859")),
    "around a text box": body(run("07578 2") + BOX + run("30859")),
    "deleted in pieces": body("".join(f"<w:del>{run(c, 'delText')}</w:del>" for c in VALUE)),
    "one digit changed": body(
        run("07578 23085") + f"<w:del>{run('9', 'delText')}</w:del><w:ins>{run('1')}</w:ins>"
    ),
    "around moved text": body(
        run("07578") + f"<w:moveFrom>{run('x')}</w:moveFrom>" + run(" 230859")
    ),
    "a field's code": body(run("HYPERLINK tel:075", "instrText") + run("78 230859", "instrText")),
    "alternative text": body(f"<a:docPr descr='{VALUE}'/>"),
    "a watermark": body(f"<v:textpath string='{VALUE}'/>"),
    "a list's entry": body(f"<w:listItem w:value='{VALUE}'/>"),
    "a variable": ("word/settings.xml", f"<w:s {SPACES}><w:docVar w:val='{VALUE}'/></w:s>"),
    "bound data": ("customXml/item9.xml", f"<client><phone>{VALUE}</phone></client>"),
    "a property": ("docProps/custom.xml", f"<p><property><lpwstr>{VALUE}</lpwstr></property></p>"),
    "a building block": ("word/glossary/document.xml", body(run(VALUE))[1]),
    "an imported page": ("word/afchunk.htm", f"<p>{VALUE}</p>"),
    "a slide's notes": ("ppt/notesSlides/n1.xml", f"<a:p {SPACES}><a:t>{VALUE}</a:t></a:p>"),
    "a slide's master": ("ppt/slideMasters/m1.xml", f"<a:p {SPACES}><a:t>{VALUE}</a:t></a:p>"),
    "a pivot table's cache": ("xl/pivotCache/records1.xml", f"<r><s v='{VALUE}'/></r>"),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_value_is_read_wherever_it_is(opened, place):
    name, part = PLACES[place]
    found = opened("a", with_part((as_xlsx if "xl/" in name else as_docx)(["Text."]), name, part))
    assert (VALUE in found.all, found.gaps) == (True, [])


@pytest.mark.parametrize(
    ("name", "gap"),
    [
        ("word/vbaProject.bin", "unknown-format"),
        ("word/media/note.m4a", "unknown-format"),
        ("word/media/image1.emf", "illegible"),
        ("word/ink/ink1.xml", "illegible"),
        ("word/footnotes.xml", "damaged"),
    ],
)
def test_a_part_that_is_not_read_is_named(opened, name, gap):
    found = opened("a.docx", with_part(as_docx(["Text."]), name, b"\1\2\3"))
    assert (found.text, found.gaps) == ("Text.", [gap])


CELLS = [
    (4173962, "000-00-0000", "004-17-3962"),
    (4173962, r"000\-00\-0000", "004-17-3962"),
    (2065550100, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(206) 555-0100"),
    (5550100, r"[<=9999999]###\-####;\(###\)\ ###\-####", "555-0100"),
    (612345678, r'0#" "##" "##" "##" "##', "06 12 34 56 78"),
    (4417, '"AC-"000000', "AC-004417"),
    (7578230859, '"+44 "0', "+44 7578230859"),
    ("4417", '"AC-"@', "AC-4417"),
    (52300, "#,##0.00", "52300"),
    (7578230859.0, "General", "7578230859"),
    (datetime(1971, 5, 3), "dd/mm/yyyy", "1971-05-03"),
    (True, "General", "True"),
]


def as_new(sheet_name):
    book = openpyxl.Workbook()
    book.active.title = sheet_name
    for row, (value, number_format, _) in enumerate(CELLS, 1):
        book.active.cell(row, 1, value).number_format = number_format
    book.active.append(["#N/A"])
    book.active.oddFooter.center.text = "in the footer"
    return saved(book.save)


def as_old(sheet_name):
    book = xlwt.Workbook()
    sheet = book.add_sheet(sheet_name)
    for row, (value, number_format, _) in enumerate(CELLS):
        sheet.write(row, 0, value, xlwt.easyxf(num_format_str=number_format))
    sheet.row(len(CELLS)).set_cell_error(0, 0x2A)
    sheet.header_str, sheet.footer_str = b"", b"&Cin the footer"
    return saved(book.save)


@pytest.mark.parametrize("write", [as_new, as_old])
def test_case_44_cells_read_as_they_show(opened, write):
    found = opened("a", write("Ilse Varro"))
    shown = ["Ilse Varro", *(cell[2] for cell in CELLS), "#N/A", "in the footer"]
    assert (found.text.split("\n"), found.gaps) == (shown, [])
    assert {"4173962", "03/05/1971"} <= set(found.others)


def test_case_44_an_escaped_line_end_and_a_formulas_text(opened):
    book = openpyxl.Workbook()
    book.active.append(["14 Harbour Street_x000D_\nTorvik", f'=IF(0, "{VALUE}", "")'])
    found = opened("a.xlsx", saved(book.save))
    assert found.text == "14 Harbour Street\nTorvik" and VALUE in found.others
