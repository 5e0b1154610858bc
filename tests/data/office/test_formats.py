"""PDF, Word, Excel, e-mail, HTML and zip files: all their text, or a word on what is missing."""

import email
import email.policy
import io
import re
import zipfile
from email.message import EmailMessage

import docx
import openpyxl
import pytest
from customers import WRITERS, as_docx, as_pdf, pdf_of, saved, zipped
from openpyxl.comments import Comment
from PIL import Image
from pypdf.annotations import FreeText

from llm_triage.core.settings import Loading, Reading
from llm_triage.data.data import open_corpora
from llm_triage.data.office import READINGS
from llm_triage.deletion import files
from llm_triage.errors import InputError

LINES = ["Ilse Varro", "07700 900123"]
pytestmark = pytest.mark.usefixtures("without_ocr")
WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


@pytest.fixture
def read(tmp_path):
    """The text of each document, and the gaps of each file that has any."""

    def one(name, content):
        (tmp_path / name).write_bytes(content)
        reading = files.Reading(tmp_path / name, None)
        texts = {d.id: text for d in reading if (text := d.text.partition(READINGS)[0])}
        return texts, {file.name: file.gaps for file in reading.files if file.status != "read"}

    return one


def picture(side):
    return saved(lambda to: Image.new("L", (side, side), 255).save(to, "PNG"))


def letter(body, **attachments):
    message = EmailMessage()
    message["From"], message["Subject"] = "Zoë Varro <zoe@example.com>", "Café"
    message.set_content(body, charset="latin-1", cte="quoted-printable")
    for name, content in attachments.items():
        message.add_attachment(content, "application", "octet-stream", filename=name)
    return message.as_bytes()


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_same_lines(read, suffix):
    texts, gaps = read(f"a.{suffix.upper()}", WRITERS[suffix](LINES))
    assert (list(texts.values()), gaps) == (["\n".join(LINES)], {})


@pytest.mark.parametrize("suffix", ["pdf", "docx", "xlsx", "zip"])
def test_the_content_decides_and_a_cut_file_is_named(read, suffix):
    content = WRITERS[suffix](LINES)
    assert list(read("download", content)[0].values()) == ["\n".join(LINES)]
    assert read(f"cut.{suffix}", content[: len(content) // 2]) == (
        {},
        {f"cut.{suffix}": ["damaged"]},
    )


def test_words_tables_comments_headers_footnotes_and_tracked_changes(read):
    document = docx.Document()
    paragraph = document.add_paragraph("in the ")
    document.add_comment(paragraph.add_run("body"), "in a comment")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("left", "right"), strict=True):
        cell.text = text
    document.sections[0].header.paragraphs[0].text = "in the header"
    document.sections[0].footer.paragraphs[0].text = "in the footer"
    removed = f'<w:del xmlns:w="{WORD}"><w:r><w:delText>struck out</w:delText></w:r></w:del>'
    paragraph._p.append(docx.oxml.parse_xml(removed))
    note = "<w:p><w:r><w:t>in a footnote</w:t></w:r></w:p>"
    note = f'<w:footnotes xmlns:w="{WORD}">{note}</w:footnotes>'
    name = docx.opc.packuri.PackURI("/word/footnotes.xml")
    part = docx.opc.part.Part(name, "application/xml", note.encode(), document.part.package)
    document.part.relate_to(part, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
    texts, gaps = read("a.docx", saved(document.save))
    places = ("the body", "a comment", "the header", "the footer", "a footnote")
    expected = {"left\tright", "struck out", *(f"in {place}" for place in places)}
    assert (set(texts["a.docx"].split("\n")), gaps) == (expected, {})


@pytest.mark.parametrize(("side", "gaps"), [(60, {}), (900, {"a.docx": ["pictures"]})])
def test_a_picture_that_could_be_a_page_is_named_and_a_logo_is_not(read, side, gaps):
    document = docx.Document(io.BytesIO(as_docx(["Text."])))
    document.add_picture(io.BytesIO(picture(side)))
    assert read("a.docx", saved(document.save)) == ({"a.docx": "Text."}, gaps)


def test_excels_hidden_sheets_comments_and_long_numbers(read):
    book = openpyxl.Workbook()
    book.active.append([7700900123, 400012341234123])
    book.active["A1"].number_format = "0" * 11
    book.active["A1"].comment = Comment("in a comment", "A")
    book.active.oddHeader.center.text = "in the header"
    hidden = book.create_sheet()
    hidden.append(["hidden"])
    hidden.sheet_state = "hidden"
    texts, gaps = read("a.xlsx", saved(book.save))
    expected = {"07700900123\t400012341234123", "hidden", "in a comment", "in the header"}
    assert (set(texts["a.xlsx"].split("\n")), gaps) == (expected, {})
    hidden.append(['=CONCAT("a", "b")'])
    assert read("a.xlsx", saved(book.save))[1] == {"a.xlsx": ["formulas"]}


def test_a_pdfs_comments_attachments_and_scanned_pages(read):
    pdf = pdf_of(["on the page"])
    pdf.add_annotation(0, FreeText(text="in a comment", rect=(9, 9, 99, 99)))
    pdf.add_attachment("inner.docx", as_docx(["attached"]))
    pdf.append(io.BytesIO(saved(lambda to: Image.new("L", (600, 800), 255).save(to, "PDF"))))
    texts = {"a.pdf": "on the page\nin a comment", "a.pdf/inner.docx": "attached"}
    assert read("a.pdf", saved(pdf.write)) == (texts, {"a.pdf": ["no-text"]})


@pytest.mark.parametrize(
    ("password", "expected"),
    [("", ({"a.pdf": "Text."}, {})), ("x", ({}, {"a.pdf": ["encrypted"]}))],
)
def test_an_encrypted_pdf_is_named_unless_it_opens_without_a_password(read, password, expected):
    pdf = pdf_of(["Text."])
    pdf.encrypt(password, "owner", algorithm="AES-128")
    assert read("a.pdf", saved(pdf.write)) == expected


def test_an_encrypted_zip_is_named(read):
    content = bytearray(zipped({"a.txt": "Text."}))
    content[content.index(b"PK\x01\x02") + 8] |= 1
    assert read("a.zip", bytes(content)) == ({}, {"a.zip": ["encrypted"]})


def test_a_page_keeps_cells_apart_and_words_whole(read):
    page = (
        "<meta charset='windows-1252'><script>hidden()</script><p>Zoë <b>Var</b>ro</p>"
        "<table><tr><td>1</td><td>2</td></tr></table><!-- a note --><a href='mailto:z@a.test'>Z</a>"
    )
    texts = {"a.htm": "Zoë Varro\n1\t2\nZ\na note\nmailto:z@a.test"}
    assert read("a.htm", page.encode("cp1252")) == (texts, {})


def test_a_mailbox_in_a_zip_with_attachments(read):
    first = letter("Crème brûlée.", **{"bill.pdf": as_pdf(["Owed: 7"]), "photo.png": picture(99)})
    outer = email.message_from_bytes(letter("See below."), policy=email.policy.default)
    outer.add_attachment(email.message_from_bytes(letter("Sent on."), policy=email.policy.default))
    start = b"From zoe@example.com Thu Jan  1 00:00:00 2026\n"
    texts, gaps = read("a.zip", zipped({"inbox": start + first + b"\n" + start + outer.as_bytes()}))
    head = "From: Zoë Varro <zoe@example.com>\nSubject: Café\n"
    assert texts == {
        "a.zip/inbox/1.eml": head + "Crème brûlée.",
        "a.zip/inbox/1.eml/bill.pdf": "Owed: 7",
        "a.zip/inbox/2.eml": head + "See below.",
        "a.zip/inbox/2.eml/attachment.eml": head + "Sent on.",
    }
    assert gaps == {"a.zip/inbox/1.eml/photo.png": ["pictures"]}


def test_a_members_name_is_only_a_name(read, tmp_path):
    texts, _ = read("a.zip", zipped({f"{tmp_path}/made.txt": "Text."}))
    assert list(texts.values()) == ["Text."] and not (tmp_path / "made.txt").exists()


def test_an_archive_past_a_limit_is_refused(read):
    content = b"Text."
    for _ in range(10):
        content = zipped({"inner.zip": content})
    with pytest.raises(InputError, match="limit of 8 levels"):
        read("deep.zip", content)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in "ab":
            archive.writestr(name, "Text.")
            archive.getinfo(name).file_size = 2_100_000_000
    with pytest.raises(InputError, match="limit of 4,000,000,000 bytes"):
        read("large.zip", buffer.getvalue())


def test_any_corpus_reads_them_and_names_what_it_could_not(tmp_path):
    for suffix in ("pdf", "docx", "html"):
        (tmp_path / f"a.{suffix}").write_bytes(WRITERS[suffix]([f"From {suffix}."]))
    (tmp_path / "b.xlsx").write_bytes(WRITERS["xlsx"](["id: text", "7: From a row."]))
    (tmp_path / "cut.pdf").write_bytes(as_pdf(["Lost."])[:200])
    (corpus,) = open_corpora(tmp_path, "forget", Reading(), Loading(quiet=True))
    texts = ["From docx.", "From html.", "From pdf.", "From a row."]
    assert [document.text for document in corpus] == texts
    (unread,) = corpus.left_out
    assert unread.code == "files-unread" and unread.names[0].startswith("cut.pdf (it is damaged")


def test_files_that_other_programs_wrote(shared_data):
    reading = files.Reading(shared_data / "documents", None)
    texts = {d.id.partition("-")[0]: d.text.partition(READINGS)[0] for d in reading}
    gaps = {file.name.partition("-")[0]: file.gaps for file in reading.files if file.gaps}
    pictured = {name: ["pictures"] for name in ("RECEIPT", "SPARSE", "test.docx")}
    assert gaps == {"MEDRPT": ["no-text"], **pictured}
    assert texts["test.xls"] == texts["test.xlsx"]
    sources = (shared_data / "SOURCES.md").read_text().partition("## documents/")[2]
    rows = re.findall(r"^\| (test[\w.]+|RECEIPT)[^|]*\|(.*)", sources.partition("\n## ")[0], re.M)
    needed = [(name, text) for name, cell in rows for text in re.findall("`(.*?)`", cell)]
    assert len(needed) > 5
    assert [(name, text) for name, text in needed if text not in texts[name]] == []
    assert "Product Code Location Expected Actual" in texts["SPARSE"]
