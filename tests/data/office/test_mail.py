"""E-mail as programs really write it, web pages, and plain text that holds something in a code."""

import base64
import binascii
import gzip
import json
import quopri

import pytest
from customers import as_pdf

VALUE = "Zoë Varro <zoe@lamp.example>"
HEAD = "From: a@x.example\nMIME-Version: 1.0\n"
CODED = base64.encodebytes(f"Write to {VALUE}.".encode()).decode()
MAIL = (
    f"{HEAD}Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: base64\n\n{CODED}"
)


def b64(content):
    return base64.encodebytes(content.encode() if isinstance(content, str) else content).decode()


def mixed(kind, body, coding="8bit", end="--b--\n"):
    part = f"Content-Type: {kind}\nContent-Transfer-Encoding: {coding}\n\n{body}\n"
    return f"{HEAD}Content-Type: multipart/mixed; boundary=b\n\n--b\n{part}{end}"


@pytest.mark.parametrize(
    ("header", "shown"),
    [
        ("To: Ann Lee <a@x.example>; Bob Ray <b@x.example>", None),
        ("From: John Smith [j@x.example]", None),
        ("To: a@x.example (Ann Lee)", None),
        ("Cc: Lee, Ann <a@x.example>", None),
        ("To: Ann\n Lee <a@x.example>", "To: Ann Lee <a@x.example>"),
        ("To: =?utf-8?q?Zo=C3=AB_Va?=\n =?utf-8?b?cnJv?= <zoe@lamp.example>", f"To: {VALUE}"),
        (f"To: {VALUE}", None),
    ],
)
def test_case_45_a_header_keeps_every_name_and_address(opened, header, shown):
    for encoding in ("utf-8", "cp1252"):
        found = opened("a.eml", f"{header}\n\nHello.".encode(encoding))
        assert (found.text, found.gaps) == (f"{shown or header}\nHello.", [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("1700000000.M1P2.host:2,S", MAIL),
        ("a.txt", MAIL.replace("\n", "\r\n")),
        ("notepad.txt", MAIL.encode("utf-16")),
        ("1.emlx", f"{len(MAIL)}      \n{MAIL}<?xml version='1.0'?><plist></plist>"),
        ("a.eml.gz", gzip.compress(MAIL.encode())),
        ("inbox.gz", gzip.compress(f"From a@x.example Thu Jan  1 00:00:00 2026\n{MAIL}".encode())),
    ],
)
def test_case_46_a_message_is_read_whatever_its_name(opened, name, content):
    found = opened(name, content)
    assert (found.text, found.gaps) == (f"From: a@x.example\nWrite to {VALUE}.", [])


PDF = as_pdf(["Zoe at zoe@lamp.example"])
UU = "".join(binascii.b2a_uu(PDF[at : at + 45]).decode() for at in range(0, len(PDF), 45))
FILES = {
    "attached.eml": mixed("message/rfc822", b64(MAIL), "base64"),
    "attached-qp.eml": mixed(
        "message/rfc822", quopri.encodestring(MAIL.encode()).decode(), "quoted-printable"
    ),
    "global.eml": mixed("message/global", MAIL),
    "bounce.eml": mixed("message/delivery-status", "A: b\n\nFinal-Recipient: zoe@lamp.example\n"),
    "flowed.eml": mixed("text/plain; format=flowed; delsp=yes", "To zoe@lamp.ex \nample now"),
    "quoted.eml": mixed("text/plain", "> Write to zoe@\n> lamp.example"),
    "epilogue.eml": mixed("text/plain", "Hello.") + "zoe@lamp.example\n",
    "header.eml": f"X-Original-To: zoe@lamp.example\n{HEAD}\nHello.",
    "uuencoded.eml": f"{HEAD}\nbegin 644 a.pdf\n{UU}`\nend\n",
    "invitation.eml": mixed(
        "text/calendar", "BEGIN:VCALENDAR\nATTENDEE:mailto:zoe@la\n mp.example"
    ),
    "folded.vcf": "BEGIN:VCARD\nEMAIL:zoe@la\n mp.example\nEND:VCARD",
    "old.vcf": "BEGIN:VCARD\nNOTE;ENCODING=QUOTED-PRINTABLE:zoe=40la=\nmp.example\nEND:VCARD",
    "a.ldif": f"dn: cn=z\nmail:: {b64('zoe@lamp.example')}",
    "a.xml": "<mail>zoe&#64;lamp.example</mail>",
    "access.log": "GET /?mail=zoe%40lamp.example 200",
    "app.log": 'sent {"to": "zoe\\u0040lamp.example"}',
    "pasted.txt": f"Here is what I got:\n\n{MAIL}",
    "export.json": json.dumps({"bill": base64.b64encode(PDF).decode()}),
    "script.html": '<script type="application/json">{"email": "zoe\\u0040lamp.example"}</script>',
    "code.html": "<script>let user = {mail: 'zoe@lamp.example'};</script>",
    "meta.html": '<meta name="author" content="zoe@lamp.example">',
    "data.html": '<p data-user="zoe@lamp.example">',
    "link.html": '<a href="/u?m=zoe%40lamp.example">Z</a>',
    "template.html": "<template><p>zoe@lamp.example</p></template>",
    "frame.html": '<iframe srcdoc="<p>zoe&amp;#64;lamp.example"></iframe>',
    "unseen.html": "<p>zoe@<wbr>la&shy;mp.<!-- -->ex&#8203;am<st1:place>ple</st1:place></p>",
    "after-the-end.html": "<html><body>Hello.</body></html><p>zoe@lamp.example</p>",
    "deep.html": "<div>" * 400 + "zoe@lamp.example",
    "a.svg": "<svg xmlns='urn:x'><text>zoe@<tspan>lamp</tspan>.example</text></svg>",
}


@pytest.mark.parametrize("name", FILES)
def test_cases_45_and_49_a_value_is_read_however_it_is_kept(opened, name):
    found = opened(name, FILES[name])
    assert ("zoe@lamp.example" in found.all, found.gaps) == (True, [])


@pytest.mark.parametrize(
    ("content", "gap"),
    [
        (mixed("text/plain", "Hello.", end=""), "damaged"),
        (mixed("text/plain", "SGVsbG8uA", "base64"), "damaged"),
        (mixed("text/plain", "Hello.", "x-unheard-of"), "unknown-format"),
        (mixed("message/partial; number=1", "Hello."), "unknown-format"),
        (mixed("text/plain", "-----BEGIN PGP MESSAGE-----"), "encrypted"),
    ],
)
def test_a_message_that_is_not_whole_is_named(opened, content, gap):
    assert gap in opened("a.eml", content).gaps


def test_plain_text_that_holds_nothing_else_has_no_other_reading(opened):
    texts = {
        "letter.txt": "From: Ann <a@x.example>\nTo: Bob\n\nIt is 5% off.\nInternationalisation.",
        "table.csv": "id,name,phone\n1,Ann,0770090\n2,Bob,0770091\n",
        "rows.jsonl": '{"n": 123, "hash": "' + "9f" * 32 + '"}\n{"n": 456}\n',
    }
    for name, text in texts.items():
        found = opened(name, text)
        assert (found.all, found.gaps) == (text, [])


def test_outlooks_own_headers(opened, shared_data):
    found = opened("a.msg", (shared_data / "documents/test_outlook_msg.msg").read_bytes())
    assert "Date: Sun, 22 Dec 2024 11:23:00 +0300" in found.all and not found.gaps
