"""Scans and pictures: read by OCR, or named as not read."""

import base64
import io
import random
from email.message import EmailMessage

import docx
import pytest
from customers import as_docx, pdf_of, saved
from PIL import Image, ImageDraw, ImageFont
from pypdf import PdfReader

PHONE = "07578 230859"


def shot(size=(600, 400), ink="black", paper="white", letters=20):
    image = Image.new("RGBA", size, paper)
    font = ImageFont.load_default(letters)
    ImageDraw.Draw(image).text((12, 8), f"Please call her on {PHONE} today", ink, font)
    return image


def png(image):
    return saved(lambda to: image.save(to, "PNG"))


def in_word(image):
    document = docx.Document(io.BytesIO(as_docx(["Text."])))
    document.add_picture(io.BytesIO(png(image)))
    return saved(document.save)


def in_mail(image):
    message = EmailMessage()
    message.set_content("See below.")
    message.add_related(png(image), "image", "png")
    return message.as_bytes()


def scan(image):
    return saved(lambda to: image.convert("L").save(to, "PDF", resolution=150))


def beside_text(image):
    pdf = pdf_of(["Text."])
    pdf.pages[0].merge_page(PdfReader(io.BytesIO(scan(image))).pages[0])
    return saved(pdf.write)


def fax(image):
    blank = Image.new("L", (50, 50), 255)
    return saved(lambda to: blank.save(to, "TIFF", save_all=True, append_images=[image]))


def on_its_side(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(lambda to: image.convert("L").rotate(90, expand=True).save(to, "JPEG", exif=exif))


def encoded(image):
    return base64.b64encode(png(image)).decode()


FILES = {
    "a.docx": lambda: in_word(shot()),
    "a.eml": lambda: in_mail(shot()),
    "one-line.eml": lambda: in_mail(shot((460, 40))),
    "scan.pdf": lambda: scan(shot()),
    "mixed.pdf": lambda: beside_text(shot()),
    "no-suffix": lambda: png(shot()),
    "light-ink.png": lambda: png(shot(ink="white", paper=(255, 255, 255, 0))),
    "fax.tif": lambda: fax(shot()),
    "photo.jpg": lambda: on_its_side(shot()),
    "a.html": lambda: f"<p style='background: url(data:image/png;base64,{encoded(shot())})'>",
    "a.json": lambda: f'{{"scan": "{encoded(shot())}"}}',
}


@pytest.mark.parametrize("name", FILES)
def test_case_48_a_picture_is_read(opened, with_ocr, name):
    found = opened(name, FILES[name]())
    assert (PHONE in found.text, found.gaps) == (True, [])


@pytest.mark.parametrize("name", FILES)
def test_case_48_without_tesseract_it_is_named(opened, without_ocr, name):
    assert opened(name, FILES[name]()).gaps == ["no-text" if name == "scan.pdf" else "pictures"]


def test_a_scrawl_is_not_read_and_a_blank_is(opened, with_ocr):
    image, chance = Image.new("L", (700, 400), 255), random.Random(0)
    assert opened("blank.png", png(image)).gaps == []
    for row in range(60, 360, 60):
        points = [(x + chance.randrange(14), row + chance.randrange(25)) for x in range(20, 660, 4)]
        ImageDraw.Draw(image).line(points, 0, 2)
    assert opened("a.png", png(image)).gaps == ["illegible"]
    assert opened("a.pdf", beside_text(image)).gaps == ["illegible"]


def test_a_real_scan_with_an_overprinted_line(opened, with_ocr, shared_data):
    (path,) = (shared_data / "documents").glob("MEDRPT*")
    found = opened("a.pdf", path.read_bytes())
    assert "Jonathan Michael Harrison" in found.text and "(206) 555-0100" in found.text
    assert found.gaps == ["illegible"]
