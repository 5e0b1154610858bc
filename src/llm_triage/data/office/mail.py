"""E-mail: one message or a mailbox, with the attachments.

Headers are taken as they were written. A parser of addresses drops all that is not standard.
"""

from __future__ import annotations

import binascii
import email
import email.policy
import mailbox
import quopri
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from email.message import Message
from mimetypes import guess_extension
from pathlib import Path
from typing import Any

from llm_triage.data.office.escapes import as_text, in_plain_text
from llm_triage.data.office.formats import APPLE_MAIL, unmarked
from llm_triage.data.office.parts import Aside, Member, Part, Unread
from llm_triage.data.office.pictures import picture
from llm_triage.data.office.web import read_markup

HEADERS = ("From", "Sender", "Reply-To", "To", "Cc", "Bcc", "Delivered-To", "Date", "Subject")
TECHNICAL = re.compile(
    r"mime-|content-(?!description)|message-id|references|in-reply-to|thread-index|arc-|.*dkim"
    r"|.*-signature|x-(ms|microsoft|forefront|gm|google|spam|mailer)",
    re.I,
)
ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
ELSEWHERE = ("message/partial", "message/external-body")
CODINGS = ("", "7bit", "8bit", "binary", "base64", "quoted-printable", "x-uuencode", "uuencode")
HARMLESS = re.compile("Header|Padding|NonASCII")  # defects that lose nothing


def read_mailbox(path: Path) -> Iterator[Part]:
    with closing(mailbox.mbox(path, create=False)) as box, path.open("rb") as file:
        if not len(box) or file.read(5) != b"From ":  # what comes before would be lost
            yield Unread("damaged")
        for number, key in enumerate(box.iterkeys(), 1):
            yield Member.of(f"{number}.eml", box.get_bytes(key))


def read_message(path: Path) -> Iterator[Part]:
    content = unmarked(path.read_bytes())
    if counted := APPLE_MAIL.match(content):  # the message's length, and after it Mail's notes
        content, notes = content[counted.end() :], content[counted.end() + int(counted[1]) :]
        if notes.lstrip().startswith(b"<?xml"):
            content = content[: int(counted[1])]
    message = email.message_from_bytes(content.lstrip(), policy=email.policy.default)
    yield from headers(message)
    yield from without_repeats(_body(message))


def headers(message: Message) -> Iterator[Part]:
    found = [(name, _decoded(value)) for name, value in message.raw_items()]
    usual = (f"{h}: {value}" for h in HEADERS for name, value in found if name.lower() == h.lower())
    yield "\n".join(usual)
    yield from (Aside(f"{name}: {value}") for name, value in found if not TECHNICAL.match(name))


def _decoded(value: str) -> str:
    """Unfolded, with its encoded words and its raw bytes as text."""
    text = as_text(re.sub(r"\r?\n", "", str(value)).encode(errors="surrogateescape"))
    return " ".join(email.policy.default.header_factory("subject", text).split())


def _body(part: Any) -> Iterator[Part]:
    kind, inner = part.get_content_type(), part.get_payload()
    coding = str(part.get("Content-Transfer-Encoding", "")).strip().lower()
    name = part.get_filename() or f"attachment{guess_extension(kind) or ''}"
    if kind in ENCRYPTED:
        yield Unread("encrypted")
    elif kind in ELSEWHERE or coding not in CODINGS:
        yield Unread("unknown-format")
    elif kind.startswith("message/") and kind.endswith("-status"):  # a bounce's blocks of fields
        yield from (str(block) for block in inner)
    elif kind.startswith("message/") and part.is_multipart():
        yield Member.of(f"{Path(name).stem}.eml", _attached(inner[0], coding))
    elif part.is_multipart():
        yield from (found for one in inner for found in _body(one))
        for text in filter(None, [part.preamble, part.epilogue]):
            yield from (Aside(text), *in_plain_text(text))
    elif not kind.endswith("-signature"):
        content = part.get_payload(decode=True)
        if kind.startswith("image/") and "svg" not in kind and not part.is_attachment():
            yield from picture(content)
        elif kind in ("text/plain", "text/html") and not part.get_filename():
            yield from _text(part, content)
        else:
            yield Member.of(name, content)
    if any(not HARMLESS.search(type(defect).__name__) for defect in part.defects):
        yield Unread("damaged")  # as a boundary that never closes, or base64 that is cut


def _attached(message: Any, coding: str) -> bytes:
    """The parser takes an attached message as it stands, even if it is in base64."""
    as_written = email.policy.default.clone(refold_source="none")
    content: bytes = message.as_bytes(policy=as_written)
    if coding == "base64":
        return binascii.a2b_base64(content + b"==")
    return quopri.decodestring(content) if coding == "quoted-printable" else content


def _text(part: Any, content: bytes) -> Iterator[Part]:
    is_html = part.get_content_subtype() == "html"
    try:
        text = content.decode(part.get_content_charset("utf-8"))
    except (UnicodeError, LookupError):  # read it as a file of unknown encoding
        yield Member.of("body.html" if is_html else "body.txt", content)
        return
    if is_html:
        yield from read_markup(text)
    else:
        if str(part.get_param("format")).lower() == "flowed":  # a space ends a line that runs on
            space = "" if str(part.get_param("delsp")).lower() == "yes" else " "
            text = re.sub(r"(?<!^--) \r?\n>* ?", space, text, flags=re.M)
        yield from (text, *in_plain_text(text))
    if "-----BEGIN PGP MESSAGE-----" in text:
        yield Unread("encrypted")


def without_repeats(parts: Iterable[Part]) -> Iterator[Part]:
    """A message often has the same words twice, as plain text and as HTML."""
    seen: set[str] = set()
    for part in parts:
        words = set(re.findall(r"\w+", part)) if isinstance(part, str) else None
        yield Aside(str(part)) if words is not None and words <= seen else part
        seen |= words or set()
