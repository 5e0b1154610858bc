"""E-mail: one message, a mailbox, or Outlook's own file, each with its attachments."""

from __future__ import annotations

import email
import email.policy
import mailbox
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from email.message import EmailMessage
from mimetypes import guess_extension
from pathlib import Path
from typing import Any

from oxmsg import Message

from llm_triage.data.office.parts import Member, Part, Unread, picture
from llm_triage.data.office.web import read_markup

HEADERS = ("From", "Sender", "Reply-To", "To", "Cc", "Bcc", "Delivered-To", "Date", "Subject")
ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
RICH_TEXT_BODY, CONTENT_ID = 0x1009, 0x3712  # Outlook's properties
SENDER = (0x0C1A, 0x0C1F, 0x5D01, 0x0042, 0x0065)  # names and addresses, also of whom it is for


def read_mailbox(path: Path) -> Iterator[Part]:
    with closing(mailbox.mbox(path, create=False)) as box:
        if not len(box):
            yield Unread("damaged")
        for number, key in enumerate(box.iterkeys(), 1):
            yield Member.of(f"{number}.eml", box.get_bytes(key))


def read_message(path: Path) -> Iterator[Part]:
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    message = email.message_from_bytes(content, policy=email.policy.default)
    yield "\n".join(f"{name}: {value}" for name in HEADERS for value in message.get_all(name, []))
    yield from _without_repeats(_body(message))


def _body(part: EmailMessage) -> Iterator[Part]:
    kind = part.get_content_type()
    name = part.get_filename() or f"attachment{guess_extension(kind) or ''}"
    inner: Any = part.get_payload()
    if kind in ENCRYPTED:
        yield Unread("encrypted")
    elif kind == "message/rfc822":
        yield Member.of(f"{Path(name).stem}.eml", inner[0].as_bytes())
    elif part.is_multipart():
        if part.defects:  # as a boundary that never closes
            yield Unread("damaged")
        for one in inner:
            yield from _body(one)
    elif not kind.endswith("-signature"):
        content: Any = part.get_payload(decode=True)
        if kind.startswith("image/") and not part.is_attachment():
            yield from picture(content)
        elif kind in ("text/plain", "text/html") and not part.get_filename():
            yield from _text(content, part.get_content_charset("utf-8"), kind == "text/html")
        else:
            yield Member.of(name, content)


def _text(content: bytes, charset: str, is_html: bool) -> Iterator[Part]:
    try:
        text = content.decode(charset)
    except (UnicodeError, LookupError):  # read it as a file of unknown encoding
        yield Member.of("body.html" if is_html else "body.txt", content)
        return
    if "-----BEGIN PGP MESSAGE-----" in text:
        yield Unread("encrypted")
    else:
        yield from read_markup(text) if is_html else [text]


def _without_repeats(parts: Iterable[Part]) -> Iterator[Part]:
    """A message often has the same words twice, as plain text and as HTML."""
    seen: set[str] = set()
    for part in parts:
        words = set(re.findall(r"\w+", part)) if isinstance(part, str) else None
        if words is None or not words <= seen:
            seen |= words or set()
            yield part


def read_outlook(path: Path) -> Iterator[Part]:
    message = Message.load(path.read_bytes())
    senders = [message.properties.str_prop_value(number) or "" for number in SENDER]
    people = [field for one in message.recipients for field in (one.name, one.email_address)]
    headers = {
        "From": " ".join(dict.fromkeys(filter(None, senders))),
        "To": " ".join(dict.fromkeys(filter(None, people))),
        "Date": message.sent_date,
        "Subject": message.subject,
    }
    yield "\n".join(f"{name}: {value}" for name, value in headers.items() if value)
    html = message.html_body
    yield from _without_repeats([message.body or "", *(read_markup(html) if html else [])])
    if not (message.body or html) and message.properties.binary_prop_value(RICH_TEXT_BODY):
        yield Unread("old-format")
    for attached in message.attachments:
        if (content := attached.file_bytes) is None:  # a message inside, or a link
            yield Unread("unknown-format")
        elif attached.properties.str_prop_value(CONTENT_ID) and "image/" in (
            attached.mime_type or ""
        ):
            yield from picture(content)
        else:
            yield Member.of(attached.file_name or "attachment", content)
