"""Invented customers and their documents. It imports nothing of llm-triage."""

import csv
import io
import json
import random
import re
from functools import cache

from faker import Faker

LOCALES = ("en_GB", "en_US", "de_DE", "fr_FR", "en_GB", "pl_PL", "ru_RU", "zh_CN")
VALUES = ("phone", "iban", "card", "email", "street", "born", "note")
LABELS = {
    "phone": ("Telephone", "Telefon", "电话"),
    "iban": ("IBAN", "Bankverbindung", "账号"),
    "card": ("Card", "Karte", "卡号"),
    "email": ("E-mail", "E-Mail", "邮箱"),
    "street": ("Address", "Anschrift", "地址"),
    "born": ("Date of birth", "Geburtsdatum", "出生日期"),
    "note": ("Note", "Vermerk", "备注"),
}
FIRM = "Harrowgate Mutual, 58 Tanfield Street. Office: 0113 496 7285"
TERMS = "Premiums are collected monthly unless your policy schedule states otherwise."
AGENTS = ("Priya Nandakumar", "Tobias Whitlock", "Maren Oduya", "Callum Fairweather")
PLANS = ("Bronze basic", "Silver family", "Gold travel", "Platinum dental", "Student flex")
STORY = (
    "Diagnosed with|Treated for|Tested for|Hospitalised with|Recovering from|Referred for",
    "chronic|acute|recurrent|hereditary|advanced|suspected|severe|mild|untreated|secondary",
    "lupus|epilepsy|hepatitis|melanoma|psoriasis|anorexia|glaucoma|leukaemia|asthma|gout|sepsis|"
    "angina|migraine|tinnitus|diabetes|pneumonia|arthritis|insomnia|eczema|vertigo",
    "after losing|after selling|before leaving|while visiting|after repairing|since inheriting",
    "the family|a rented|the old|a shared|the coastal|a flooded|the village|a derelict",
    "bakery|orchard|garage|caravan|trawler|pharmacy|vineyard|laundry|stable|quarry|kiosk|chapel",
    "near Leeds|near Bergen|near Lyon|near Porto|near Gdansk|near Cork|near Graz|near Turin",
)
faker = cache(Faker)


def value(field, locale, chance):
    fake = faker(locale if field in ("phone", "street") else "en_GB")
    fake.seed_instance(chance.random())
    if field == "iban":
        bank = faker(locale if locale in ("de_DE", "fr_FR", "pl_PL") else "en_GB")
        bank.seed_instance(chance.random())
        return " ".join(re.findall(".{1,4}", bank.iban()))
    if field == "card":
        return " ".join(re.findall("....", fake.credit_card_number("visa16")))
    if field == "born":
        month = fake.month_name()
        return f"{chance.randint(1, 28)} {month} {chance.randint(1940, 2001)}"
    if field == "note":
        return " ".join(chance.choice(part.split("|")) for part in STORY)
    if field == "email":
        return f"{fake.user_name()}{chance.randint(10, 99)}@example.org"
    if field == "phone":
        return fake.phone_number().partition("x")[0]
    return fake.street_address().replace("\n", ", ")


def customer(seed, number):
    """Two to five values. Customer numbers count up, and plans and agents are shared."""
    chance = random.Random(f"{seed} {number}")
    fake = faker(locale := chance.choice(LOCALES))
    fake.seed_instance(chance.random())
    names = fake.first_name(), fake.last_name()
    fields = chance.sample(VALUES, chance.randint(2, 5))
    if not {"phone", "iban", "card", "note"} & set(fields):
        fields.append("phone")
    return {
        "name": "".join(names[::-1]) if locale == "zh_CN" else " ".join(names),
        "locale": locale,
        "id": f"K-{482_117 + number}",
        "plan": chance.choice(PLANS),
        "agent": chance.choice(AGENTS),
        "values": {field: value(field, locale, chance) for field in fields},
    }


def labelled(one, pattern, between, language=0):
    pairs = one["values"].items()
    return between.join(pattern.format(LABELS[field][language], v) for field, v in pairs)


def letter(one):
    details = labelled(one, "{}: {}", "\n")
    return (
        f"Dear {one['name']},\nPlease check the details of policy {one['id']}.\n{details}\n"
        f"{TERMS}\nYours sincerely,\n{one['agent']}\n{FIRM}"
    )


def prose(one):
    details = labelled(one, "the {} is {}", ", and ").replace("the Note is ", "we noted: ")
    return f"{one['name']} joined the {one['plan']} plan. On file, {details}."


def table(one):
    rows = [["id", "name", *one["values"], "plan"]]
    rows.append([one["id"], one["name"], *one["values"].values(), one["plan"]])
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def chat(one):
    turns = labelled(one, "Agent: And your {}?\nCaller: {}", "\n")
    return f"Agent: This is {one['agent']}. Who is calling?\nCaller: {one['name']}\n{turns}"


def record(one):
    return json.dumps({"customer": one["name"], **one["values"]}, ensure_ascii=False)


def chinese(one):
    return f"客户：{one['name']}，{labelled(one, '{}是{}', '，', 2)}。"


def german(one):
    details = labelled(one, "{} lautet {}", "; ", 1)
    return f"Kunde {one['name']} (Nr. {one['id']}) teilt mit: {details}.\n{FIRM}"


def markup(one):
    details = labelled(one, '<field of="{}">{}</field>', "")
    return f'<member plan="{one["plan"]}"><who>{one["name"]}</who>{details}</member>'


def log(one):
    return f"UPDATE members SET {labelled(one, '{}={!r}', ', ')} WHERE name={one['name']!r};"


def ticket(one):
    details = labelled(one, "| {} | {} |", "\n")
    return f"Ticket for {one['name']}, handled by {one['agent']}\n{details}\n{TERMS}"


def message(one):
    details = labelled(one, "my {} - {}", " / ")
    return f"hi its {one['name']} here, pls update {details} thx"


def name_last(one):
    return f"Left at the desk: {'; '.join(one['values'].values())}. It belongs to {one['name']}."


def card_file(one):
    details = labelled(one, "X-{}:{}", "\n")
    return f"BEGIN:VCARD\nFN:{one['name']}\n{details}\nEND:VCARD"


def outline(one):
    return f"# {one['name']}\n\n{labelled(one, '- **{}** {}', chr(10))}\n\n_{one['plan']}_"


def settings(one):
    return f"[{one['id']}]\nholder = {one['name']}\n{labelled(one, '{} = {}', chr(10))}"


def french(one):
    details = labelled(one, "{} « {} »", ", puis ")
    return f"Nous avons reçu de {one['name']} les éléments suivants : {details}. Cordialement."


def voicemail(one):
    details = labelled(one, "uh {} that would be {}", " and then ")
    return f"(beep) Hello, {one['name']} speaking... {details}, okay bye"


def form(one):
    details = labelled(one, "{:.<16} {}", "\n", 1)
    return f"ANTRAG {one['id']}\nPerson.......... {one['name']}\n{details}\n{FIRM}"


def journal(one):
    details = labelled(one, f"INFO crm [{one['name']}] set {{}} -> {{}}", "\n")
    return f"INFO crm session opened by {one['agent']}\n{details}"


def minutes(one):
    details = labelled(one, "({}) {}", " ")
    return f"Item 4. The board heard the claim of {one['name']}: {details}. Approved."


def receipt(one):
    details = labelled(one, "{} :: {}", "\n")
    return f"*** RECEIPT ***\nSold to {one['name']}\n{details}\nServed by {one['agent']}"


def query(one):
    return f"GET /update?who={one['name']}&{labelled(one, '{}={}', '&')} HTTP/1.1"


TUNING = (
    *(letter, prose, table, chat, record, chinese, markup, log, ticket, name_last, card_file),
    *(german, message, outline, settings, french, voicemail, form, journal, minutes, receipt),
    query,
)
"""The test's settings were chosen on these, and on none of `unseen_layouts`."""
SPELLINGS = {
    "same": str,
    "capitals": str.upper,
    "compact": lambda text: re.sub(r"(?<=[\dA-Z])[ .-](?=\d)", "", text),
    "wide digits": lambda text: re.sub(r"\d", lambda d: chr(0xFF10 + int(d[0])), text),
    "arabic digits": lambda text: re.sub(r"\d", lambda d: chr(0x660 + int(d[0])), text),
}


def with_values(one, change):
    return one | {"values": {field: change(field, v) for field, v in one["values"].items()}}
