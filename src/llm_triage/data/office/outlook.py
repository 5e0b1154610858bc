"""Outlook's own file of a message, a contact or an appointment."""

from __future__ import annotations

import email
import re
from collections.abc import Iterator
from pathlib import Path

from olefile import OleFileIO
from oxmsg import Message

from llm_triage.data.office.escapes import as_text, in_plain_text
from llm_triage.data.office.mail import headers, without_repeats
from llm_triage.data.office.parts import Aside, Member, Part, Unread, aside
from llm_triage.data.office.pictures import picture
from llm_triage.data.office.web import read_markup

RICH_TEXT_BODY, CONTENT_ID, TRANSPORT_HEADERS = 0x1009, 0x3712, 0x007D  # properties
SENDER = (0x0C1A, 0x0C1F, 0x5D01, 0x0042, 0x0065)  # names and addresses, also of whom it is for
MESSAGE_IDS = (0x1035, 0x1039, 0x1042)
CONTACT = range(0x3A00, 0x3B00)
TEXT_STREAM = re.compile(r"__substg1\.0_([0-9A-F]{4})[01]01([EF])(-\w+)?")  # F: in UTF-16


def read(path: Path) -> Iterator[Part]:
    message = Message.load(path.read_bytes())
    senders = [message.properties.str_prop_value(number) or "" for number in SENDER]
    people = [field for one in message.recipients for field in (one.name, one.email_address)]
    usual = {
        "From": " ".join(dict.fromkeys(filter(None, senders))),
        "To": " ".join(dict.fromkeys(filter(None, people))),
        "Date": message.sent_date,
        "Subject": message.subject,
    }
    yield "\n".join(f"{name}: {value}" for name, value in usual.items() if value)
    body, html = message.body or "", message.html_body
    yield from without_repeats([body, *in_plain_text(body), *(read_markup(html) if html else [])])
    if not (body or html) and message.properties.binary_prop_value(RICH_TEXT_BODY):
        yield Unread("old-format")
    yield from _properties(path)
    for attached in message.attachments:
        inline = attached.properties.str_prop_value(CONTENT_ID)
        if (content := attached.file_bytes) is None:  # a message inside, or a link
            yield Unread("unknown-format")
        elif inline and "image/" in (attached.mime_type or ""):
            yield from picture(content)
        else:
            yield Member.of(attached.file_name or "attachment", content)


def _properties(path: Path) -> Iterator[Part]:
    """Every text of the item and of its recipients. A contact has all its values in these."""
    with OleFileIO(str(path)) as file:
        for *folders, name in file.listdir():
            found = TEXT_STREAM.fullmatch(name)
            if not found or (number := int(found[1], 16)) in MESSAGE_IDS:
                continue
            content = file.openstream([*folders, name]).read()
            text = content.decode("utf-16-le", "replace") if found[2] == "F" else as_text(content)
            if number == TRANSPORT_HEADERS:
                yield from aside(headers(email.message_from_string(text)))
            else:
                yield text if number in CONTACT and not folders else Aside(text)
