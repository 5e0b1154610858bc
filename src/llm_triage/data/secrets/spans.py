"""Where the names, numbers and sentences of a text are, by their spelling alone."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import dropwhile

from faker.providers.person import ja_JP, ko_KR, zh_CN
from phonenumbers import Leniency, PhoneNumberMatcher
from stdnum import iban, luhn

from llm_triage.core.records import SecretKind
from llm_triage.data.facts import spans
from llm_triage.data.secrets.words import LETTER, UNSPACED, WORD, content, digits_of, words_of

MONTHS = re.findall("[A-Z][a-z]+", spans.MONTH)
MONTH = "|".join([*MONTHS, "Sept", *(name[:3] for name in MONTHS)])
_DAY, _YEAR = spans.DAY, r"(?:19|20)\d\d"
_CAPITAL = f"[{''.join(filter(str.isupper, map(chr, range(0x2000))))}]"
_WORD = rf"(?:[ODL]['’])?{_CAPITAL}{LETTER}{{1,30}}(?:['’-]{LETTER}{{2,30}})?"
STREET = (
    "Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Boulevard|Blvd|Way|Court|Ct|Close|Crescent|"
    "Place|Pl|Square|Terrace|Row|Gardens|Grove|Hill|Walk|Parkway|Pkwy|Highway|Circle|Mews|Trail|"
    "Loop|Plaza|Quay|Wharf|Rise|Park|Green|View|Path|Alley"
)
EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,6}[^\W\d_]{2,24}")
CARD = re.compile(r"(?<![\w+-])[2-6]\d{3}(?:[ -]?\d){9,15}(?!\w)")
IBAN = re.compile(r"(?i)\b[A-Z]{2}\d\d(?:[ \n-]?[A-Z0-9]){11,30}\b")
LIKE_AN_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){1,6} ?\d{4}(?: ?\d{1,3})?\b")
DATE = re.compile(
    rf"(?i)(?<!\d)(?:{_DAY}(?: of | |-)(?:{MONTH})\b\.?(?:,? |-)\d{{4}}|"
    rf"(?:{MONTH})\.? {_DAY},? \d{{4}}|\d\d?\.? (?:de )?{LETTER}{{3,11}} (?:de )?{_YEAR}|"
    rf"{_YEAR}[/.-]\d\d?[/.-]\d\d?|\d\d?([/.-])\d\d?\1{_YEAR}|\d\d?/\d\d?/\d\d|"
    rf"{_YEAR}[年년] ?\d\d?[月월] ?\d\d?[日일])(?!\d)"
)
ADDRESS = re.compile(
    rf"(?<![\w.-])(?:\d{{1,5}}[A-Za-z]?,? (?:{_WORD} ){{1,3}}(?i:{STREET})\b|"
    rf"\d{{1,4}},? (?i:rue|avenue|boulevard|chemin|place) (?:[a-z]{{2,3}} ){{0,2}}{_WORD}|"
    rf"(?:{_WORD}(?:straße|strasse|str\.|weg|platz|gasse|allee|straat|laan|gatan|vej)|"
    rf"(?:Calle|Avenida|Via|Viale|Piazza|Rua|ul\.|ул\.) (?:[a-z]{{2,5}} )?{_WORD}(?: {_WORD})?,?|"
    r"P\.? ?O\.? Box)(?: д\.)? \d{1,5}\b)"
)
POSTCODE = re.compile(r"\b(?:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]{2} \d{5}(?:-\d{4})?)\b")
GROUPED = re.compile(
    r"(?<![\w+])(?<!\d\.)(?<!\w-)\+?(?:(?:\d{1,3}[ .-]?)?\(\d{1,5}\)[ .-]?\d{1,8}|"
    r"\d{1,7}[ .-]\d{2,8})(?:[ .-]\d{2,8}){0,4}(?!\w|[.-]\d|-[A-Z]|/\d\d\b)"
)
NUMBER = re.compile(
    r"(?<![\w$£€¥])(?<!\d\.)[A-Z\d][A-Z\d/-]{2,40}[A-Z\d](?!\w|\.\d)|(?<![\d$£€¥])(?<!\d\.)\d{7,}"
)
THOUSANDS = re.compile(r"(?<![\w$£€¥.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3}){2,}(?![.,]?\d)")
"""As a spreadsheet may show an account's number."""
NAME = re.compile(rf"(?<![\w@.-]){_WORD}(?: (?:{_CAPITAL}\.? |(?:van|von|de|da|bin|al) )?{_WORD})+")
NAME_LABEL = "姓名|客户|客戶|患者|氏名|名前|이름|성명|고객명|الاسم|اسم العميل|שם|नाम|ชื่อ"
LABELLED_NAME = re.compile(
    rf"(?:{NAME_LABEL})\"?[:\t] ?\"?((?:{LETTER}{{1,15}} ){{0,2}}{LETTER}{{1,15}})(?![:\w])"
)
"""In a script without capitals, a label tells a name."""
CASELESS = f"[{UNSPACED}\u0590-\u06ff\u0900-\u0dff]"
GREETED = re.compile(rf"(?i)\b(?:dear|name|customer)\W{{1,4}}({CASELESS}+(?: {CASELESS}+){{0,2}})")
SURNAMES = sorted(
    {*zh_CN.Provider.last_names, *ja_JP.Provider.last_names, *ko_KR.Provider.last_names}
)
EAST_ASIAN_NAME = re.compile(
    rf"(?<!\w)(?=[{UNSPACED}])(?:{'|'.join(SURNAMES)}) ?[{UNSPACED}]{{1,2}}(?!\w|\"?:)"
)
"""Or a surname, where the name stands alone as in a cell."""
ACCOUNT_CUE = re.compile(
    r"(?i)\b(acc(oun)?t|ssn|security|passport|licen[cs]e|policy|member|customer|id|pin|ref|order)"
    r"[^\d\n]{0,16}$"
)
PHONE_CUE = re.compile(
    r"(?i)(phone|tel|mobil|cell|fax|call|тел|τηλ|电话|手机|電話|전화|هاتف|טלפון|फ़?ोन)[^\d\n]{0,16}$"
)
NOT_IN_A_NAME = spans.FUNCTION_WORDS.difference(("will", "can", "an", "do")) | frozenset(
    """account address best bill billing card client customer date dear doctor dr email frau hello
    herr hi holder invoice kind madame miss monday monsieur mr mrs ms mx number order patient
    payment phone prof re regards saturday sincerely subject sunday thank thanks thursday ticket
    total tuesday wednesday friday yours""".split()  # noqa: SIM905
)
TITLES = frozenset(
    """agent applicant caller employee member tenant user kunde kundin herrn patientin liebe lieber
    hallo bonjour mme cliente hola señor señora estimado estimada signor signora klant klient pani
    клиент пациент уважаемый уважаемая""".split()  # noqa: SIM905
)
"""No part of a name at its start. Some are surnames."""
ORGANISATION = re.compile(
    r"(?i)\b(ltd|limited|inc|llc|plc|gmbh|corp|company|bank|group|team|support|services?|"
    r"department|university|hospital|clinic|insurance|store|centre|center)\b"
)
CLAUSE = re.compile(
    r"(?:(?!(?<= )/ |&\w+=)[^\0\n\t|;:=.,!?\"«»{}<>。，、；：！？]|"
    r"[.,](?<=\d.)(?=\d)|,(?=[ \xa0]))+"
)
CUE_CHARACTERS, CLAUSE_WORDS = 40, 24


@dataclass(frozen=True)
class Span:
    start: int
    text: str
    kind: SecretKind

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def find_secrets(text: str, own: Sequence[re.Pattern[str]] = ()) -> list[Span]:
    """In order, and without overlap. What one of the user's `own` patterns matches comes first."""
    taken, found = bytearray(len(text)), []
    for span in _candidates(text, own):
        if span.text.strip() and not any(taken[span.start : span.end]):
            taken[span.start : span.end] = b"\x01" * len(span.text)
            found.append(Span(span.start, text[span.start : span.end], span.kind))
    return sorted(found, key=lambda span: span.start)


def find_sentences(text: str, values: Sequence[Span]) -> Iterator[Span]:
    """The text between `values`, by the sentence or cell. A label, as in "Born:", is none."""
    rest = list(text)
    for span in values:
        rest[span.start : span.end] = "\0" * len(span.text)
    for clause in CLAUSE.finditer("".join(rest)):
        words = list(WORD.finditer(clause[0]))
        before = text[max(0, clause.start() - 3) : clause.start()]
        after = text[clause.end() : clause.end() + 2]
        is_cell = re.search(r"[:：=«\t|,;][ \"]*$", before) or re.match(r'"?[\t|,;]|</', after)
        if re.match('"?[:：=]', after) and len(words) < 5:
            continue
        for at in range(0, len(words), CLAUSE_WORDS):
            some = words[at : at + CLAUSE_WORDS]
            piece = clause[0][some[0].start() : some[-1].end()]
            if content(words_of(piece)) >= (0.5 if is_cell else 2):
                yield Span(clause.start() + some[0].start(), piece, "sentence")


@cache
def _plain(character: str) -> str:
    """One character for one: a digit of any script, a dash, a space or a wide form as ASCII."""
    if character.isdecimal():
        return str(int(character))
    if character in "\u2010\u2011\u2012\u2013\u2212":
        return "-"
    narrow = unicodedata.normalize("NFKC", character)
    return narrow if len(narrow) == 1 and narrow.isascii() else character


def _candidates(text: str, own: Sequence[re.Pattern[str]]) -> Iterator[Span]:
    plain = re.sub(r"[^\0-\x7f]", lambda character: _plain(character[0]), text)
    plain = re.sub(r"(?<=\d{6})\.0(?!\d)", "||", plain)  # as pandas writes a column with gaps
    apart = re.sub(f"[{UNSPACED}\u0590-\u06ff]", "|", plain)  # these letters may touch a value

    def every(pattern: re.Pattern[str], kind: SecretKind, within: str = apart) -> Iterator[Span]:
        return (Span(match.start(), match[0], kind) for match in pattern.finditer(within))

    def cued(cue: re.Pattern[str], match: re.Match[str]) -> bool:
        return bool(cue.search(plain[max(0, match.start() - CUE_CHARACTERS) : match.start()]))

    phones = PhoneNumberMatcher(apart, None, Leniency.POSSIBLE)  # those with a country's code
    found = [
        *every(EMAIL, "email"),
        *_checked(IBAN, apart, "account", lambda value: iban.is_valid(value, check_country=False)),
        *every(LIKE_AN_IBAN, "account"),  # one with a typing error is a secret too
        *(Span(phone.start, phone.raw_string, "phone") for phone in phones),
        *_checked(CARD, apart, "card", lambda value: len(value) > 12 and luhn.is_valid(value)),
        *every(DATE, "date", plain),
        *every(ADDRESS, "address"),
        *every(POSTCODE, "address"),
    ]
    for match in GROUPED.finditer(apart):
        digits = len(digits_of(match[0]))
        if digits >= 7 and not re.fullmatch(r"\d+\.\d+", match[0]):
            is_account = digits > 15 or (cued(ACCOUNT_CUE, match) and not cued(PHONE_CUE, match))
            found.append(Span(match.start(), match[0], "account" if is_account else "phone"))
    for match in NUMBER.finditer(apart):
        fewest = 4 if cued(ACCOUNT_CUE, match) or match[0][0].isalpha() else 6
        if len(digits_of(match[0])) >= fewest:
            is_phone = cued(PHONE_CUE, match) and not match[0][0].isalpha()
            found.append(Span(match.start(), match[0], "phone" if is_phone else "account"))
    found += every(THOUSANDS, "account")
    found += (name for match in NAME.finditer(apart) for name in _names(match))
    for match in (*LABELLED_NAME.finditer(plain), *GREETED.finditer(plain)):
        found.append(Span(match.start(1), match[1], "name"))
    found += every(EAST_ASIAN_NAME, "name", plain)
    kinds = {(span.start, len(span.text)): span.kind for span in reversed(found)}
    for pattern in own:
        for match in (*pattern.finditer(text), *pattern.finditer(plain)):
            yield Span(match.start(), match[0], kinds.get((match.start(), len(match[0])), "listed"))
    yield from found


def _checked(
    pattern: re.Pattern[str], text: str, kind: SecretKind, is_valid: Callable[[str], bool]
) -> Iterator[Span]:
    """The check digits tell where a value ends, as a card does before its date of expiry."""
    at = 0
    while match := pattern.search(text, at):
        ends = [group.end() for group in re.finditer(r"\w+", match[0])]
        valid = [end for end in ends if is_valid(re.sub(r"\W", "", match[0][:end]))]
        end = min(valid, key=lambda end: abs(len(digits_of(match[0][:end])) - 16), default=0)
        if end:
            yield Span(match.start(), match[0][:end], kind)
        at = match.start() + end if end or kind != "card" else match.end()
        at = max(at, match.start() + 1)


def _names(run: re.Match[str]) -> Iterator[Span]:
    """Two to four capitalised words, between those such as Dear that are no part of a name."""
    if ORGANISATION.search(run[0]) and not run[0].startswith("Dear "):
        return
    masked = re.sub(r"\S+", lambda w: "|" * len(w[0]) if _ends_a_name(w[0]) else w[0], run[0])
    for part in re.finditer(r"[^| ]+(?: [^| ]+)+", masked):
        name = " ".join(dropwhile(lambda word: word.casefold() in TITLES, part[0].split(" ")))
        if 0 < name.count(" ") < 4 and not ORGANISATION.search(name):
            yield Span(run.start() + part.end() - len(name), name, "name")


def _ends_a_name(word: str) -> bool:
    return len(word) > 1 and word.casefold() in NOT_IN_A_NAME
