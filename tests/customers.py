"""Invented customers, each with a folder of the kinds of file that a company has."""

import io
import random
import zipfile
from dataclasses import dataclass
from email.message import EmailMessage
from functools import cache

import docx
import openpyxl
from faker import Faker
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

HELPLINE = "0800 731 4962"
FAMOUS = ("10 Downing Street", "1600 Pennsylvania Avenue", "221B Baker Street")
faker = cache(Faker)


@dataclass(frozen=True)
class Customer:
    name: str
    address: str
    email: str
    phone: str
    account: str
    card: str
    born: str

    @classmethod
    def invent(cls, number):
        fake, chance = (
            faker(["en_GB", "en_IE", "en_NZ", "en_IN"][number % 4]),
            random.Random(number),
        )
        fake.seed_instance(number)
        first, last = fake.first_name(), fake.last_name()
        street = f"{chance.randrange(11, 400)} {fake.last_name()} {chance.choice(['Road', 'Lane'])}"
        card = fake.credit_card_number("visa16")
        return cls(
            name=f"{first} {last}",
            address=FAMOUS[number % 3] if number % 5 == 0 else street,
            email=f"{first[0]}{last}{chance.randrange(10, 999)}@example.com".lower().replace(
                " ", ""
            ),
            phone=f"07{chance.randrange(100, 999)} {chance.randrange(100_000, 999_999)}",
            account=f"AC-{chance.randrange(10**7, 10**8)}",
            card=" ".join(card[at : at + 4] for at in range(0, 16, 4)),
            born=f"{chance.randrange(1, 29)} {fake.month_name()} {chance.randrange(1950, 2000)}",
        )

    @property
    def secrets(self):
        return self.address, self.email, self.phone, self.account, self.card, self.born

    @property
    def texts(self):
        """A letter, a record, a payment and an e-mail, as they are read."""
        return [
            f"Dear {self.name},\nWe will deliver to {self.address}.\nHelpline: {HELPLINE}",
            f"Customer: {self.name}\nAccount: {self.account}\nBorn: {self.born}",
            f"Card holder: {self.name}\nCard: {self.card}",
            f"From: {self.name} <{self.email}>\nPlease call me on {self.phone}.",
        ]

    def write(self, folder, number=0):
        """Four files. `number` chooses their formats."""
        *lines, (_, call) = (text.split("\n") for text in self.texts)
        files = {"call.eml": as_email(self, call)}
        for at, (stem, own) in enumerate(zip(("letter", "record", "payment"), lines, strict=True)):
            suffix, write = list(WRITERS.items())[(number + at) % len(WRITERS)]
            files[f"{stem}.{suffix}"] = write(own)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return folder


def saved(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def pdf_of(*pages):
    """A writer with a page for each list of lines."""
    pdf = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(k): NameObject(v) for k, v in font.items()})
    fonts = DictionaryObject({NameObject("/F1"): font})
    for lines in pages:
        page, drawn = pdf.add_blank_page(595, 842), ContentStream(None, pdf)
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        shown = " ".join(f"<{line.encode('latin-1').hex()}> Tj T*" for line in lines)
        drawn.set_data(f"BT /F1 11 Tf 14 TL 60 780 Td {shown} ET".encode())
        page.replace_contents(drawn)
    return pdf


def as_pdf(lines):
    return saved(pdf_of(lines).write)


def as_docx(lines):
    document = docx.Document()
    for line in lines:
        document.add_paragraph(line)
    return saved(document.save)


def as_xlsx(lines):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line.split(": "))
    return saved(book.save)


def as_html(lines):
    return f"<html><body>{''.join(f'<p>{line}</p>' for line in lines)}</body></html>".encode()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_email(customer, body):
    message = EmailMessage()
    message["From"] = f"{customer.name} <{customer.email}>"
    message.set_content(body)
    return message.as_bytes()


WRITERS = {
    "pdf": as_pdf,
    "docx": as_docx,
    "xlsx": as_xlsx,
    "html": as_html,
    "zip": lambda lines: zipped({"note.txt": "\n".join(lines)}),
}
