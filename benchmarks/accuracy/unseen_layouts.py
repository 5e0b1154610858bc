"""Layouts of customer documents that have no part in the choice of settings."""

from benchmarks.accuracy.companies import FIRM, LABELS, labelled


def _worded(one, phrases, between):
    """`phrases` has one pattern for each field, in the order of LABELS, divided by bars."""
    patterns = dict(zip(LABELS, phrases.split("|"), strict=True))
    return between.join(patterns[field].format(v) for field, v in one["values"].items())


def _keyed(one, pattern, between):
    keys = "phone_number|bank_account|card_number|email|address_line|birth_date|remarks"
    names = dict(zip(LABELS, keys.split("|"), strict=True))
    return between.join(pattern.format(names[field], v) for field, v in one["values"].items())


def forwarded_mail(one):
    details = labelled(one, "> {}: {}", "\n")
    return (
        "To: accounts@example.org\nSubject: Fwd: New details\n\nCould you enter these today?\n\n"
        f"On Monday, {one['name']} wrote:\n> Here is what you asked for.\n>\n{details}"
    )


def yaml_export(one):
    details = _keyed(one, '    {}: "{}"', "\n")
    return (
        f"---\ncustomers:\n  - ref: {one['id']}\n    full_name: {one['name']}\n{details}\n"
        "    active: true\n"
    )


def invoice(one):
    details = _worded(one, "Tel. {}|Debit from {}|Card on file {}|{}|{}|DOB {}|Re: {}", "\n")
    return (
        f"INVOICE 2024/{one['id'][2:]}\n\nBill to:\n{one['name']}\n{details}\n\n"
        f"1 x {one['plan']}, 12 months   348.00\nTotal due   348.00\nPayable within 14 days."
    )


def handover(one):
    phrases = "c/b on {}|DD from {}|pays w/ {}|cc {}|now at {}|dob {}|fyi: {}"
    return (
        f"Handover, late shift: {one['name']} rang twice re renewal, ID ok. "
        f"{_worded(one, phrases, '; ')}. Not keyed in yet, chase tmrw."
    )


def calendar_entry(one):
    details = labelled(one, "{} {}", "\\n")
    return (
        "BEGIN:VEVENT\nDTSTART:20240514T093000Z\nDURATION:PT30M\n"
        f"SUMMARY:Annual review with {one['name']}\nDESCRIPTION:To confirm\\n{details}\nEND:VEVENT"
    )


def web_page(one):
    details = labelled(one, "  <dt>{}</dt><dd>{}</dd>", "\n")
    return (
        f'<section class="profile">\n<h2>Welcome back, {one["name"]}</h2>\n<dl>\n{details}\n'
        '</dl>\n<a href="/account/edit">Edit details</a>\n</section>'
    )


def spanish_contract(one):
    phrases = (
        "con teléfono {}|titular de la cuenta {}|con tarjeta n.º {}|con correo {}|"
        "con domicilio en {}|nacido/a el {}|que declara «{}»"
    )
    return (
        f"REUNIDOS\nDe una parte, D./Dña. {one['name']}, {_worded(one, phrases, ', ')}, "
        "en adelante el Tomador. De otra parte, la Aseguradora."
    )


def russian_statement(one):
    phrases = (
        "тел. {}|счёт № {}|номер карты {}|эл. почта {}|место жительства: {}|"
        "дата рождения {}|примечание: {}"
    )
    return (
        f"ЗАЯВЛЕНИЕ\nЯ, {one['name']}, прошу внести в договор {one['id']} следующие сведения:\n"
        + _worded(one, phrases, ";\n")
        + ".\nПодпись ________"
    )


def japanese_notice(one):
    phrases = (
        "【電話番号】{}|【振替口座】{}|【カード番号】{}|【メール】{}|【ご住所】{}|"
        "【生年月日】{}|【特記事項】{}"
    )
    details = _worded(one, phrases, "\n")
    return (
        f"{one['name']} 様\n\n以下の内容でお申し込みを承りました。\n\n{details}\n\n"
        "今後ともよろしくお願いいたします。"
    )


def arabic_file(one):
    phrases = (
        "رقم الهاتف: {}|الحساب المصرفي: {}|رقم البطاقة: {}|البريد الإلكتروني: {}|"
        "العنوان: {}|تاريخ الميلاد: {}|ملاحظات: {}"
    )
    details = _worded(one, phrases, "\n")
    return f"بيانات العميل\nالاسم الكامل: {one['name']}\n{details}\nتم التحقق من البيانات في الفرع."


def directory_entry(one):
    phrases = (
        "telephoneNumber: {}|bankAccount: {}|paymentCard: {}|mail: {}|postalAddress: {}|"
        "dateOfBirth: {}|description: {}"
    )
    details = _worded(one, phrases, "\n")
    return (
        f"dn: uid={one['id']},ou=customers,dc=example,dc=org\nobjectClass: inetOrgPerson\n"
        f"cn: {one['name']}\n{details}\n"
    )


def change_history(one):
    details = _keyed(one, "+{}: {}", "\n")
    return (
        f"--- a/members/{one['id']}\n+++ b/members/{one['id']}\n"
        f"@@ -1,2 +1,{len(one['values']) + 2} @@\n name: {one['name']}\n"
        f"-status: applicant\n+status: member\n{details}"
    )


def crash_report(one):
    return (
        'Traceback (most recent call last):\n  File "sync.py", line 88, in push\n'
        f"DuplicateError: Customer(name='{one['name']}', "
        + _keyed(one, "{}='{}'", ", ")
        + ") already exists"
    )


def visit_report(one):
    phrases = (
        "They can be rung on {}.|Refunds should go to {}.|They paid by card {}.|"
        "They read mail at {}.|Their home is {}.|They were born on {}.|Their doctor wrote: {}."
    )
    return (
        f"I met {one['name']} on Thursday morning and we went through the claim together. "
        f"{_worded(one, phrases, ' ')} I see no need for a second visit."
    )


def team_channel(one):
    details = labelled(one, "{} `{}`", "\n")
    return (
        f"#billing-help\n{one['agent']}  10:42\ncan someone fix the account of {one['name']}? "
        f"the portal won't save\n{details}\nSupport desk  10:47\non it :thumbsup:"
    )


def spreadsheet_row(one):
    cells = "\t".join(one["values"].values())
    return f"Renewals, third quarter\n{one['id']}\t{one['name']}\t{cells}\t{one['plan']}\tTRUE"


def interchange(one):
    phrases = "COM+{}:TE'|FII+PB+{}'|RFF+AIU:{}'|COM+{}:EM'|ADR++5:{}'|DTM+329:{}'|FTX+AAI+++{}'"
    return (
        f"UNH+1+PARTIN:D:96A:UN'BGM+10+{one['id']}+9'NAD+BY+++{one['name']}'"
        f"{_worded(one, phrases, '')}UNT+{len(one['values']) + 4}+1'"
    )


def captions(one):
    phrases = (
        "You can ring me on {}.|My account is {}.|The long number is {}.|Send it to {}.|"
        "I live at {}.|I was born on {}.|The letter says: {}."
    )
    speech = _worded(one, phrases, "\n")
    return (
        "WEBVTT\n\n00:04.200 --> 00:07.900\n<v Adviser>Let's go through your details.\n\n"
        f"00:08.300 --> 00:51.000\n<v {one['name']}>Sure. {speech}"
    )


def checklist(one):
    details = labelled(one, "[x] {} ({})", "\n")
    return (
        f"Onboarding checks - {one['name']}\n{details}\n[ ] Photo ID seen\n"
        f"[ ] Welcome pack posted\nChecked by {one['agent']}"
    )


def scanned_fax(one):
    details = "\n\n".join(f"{LABELS[field][0].upper()}\n{v}" for field, v in one["values"].items())
    return (
        f"FAX 03/11 14:22 P.001/001\nCHANGE OF DETAILS\n\nFULL NAME\n{one['name']}\n\n"
        f"{details}\n\nReturn to {FIRM}"
    )


def terminal(one):
    details = labelled(one, "{:<13} | {}", "\n")
    return (
        f"crm=> select * from holders where ref = '{one['id']}';\n-[ RECORD 1 ]-+-----------\n"
        f"Name          | {one['name']}\n{details}\n\ncrm=>"
    )


def polish_complaint(one):
    phrases = (
        "Mój telefon to {}.|Proszę o zwrot na konto {}.|Obciążono kartę {}.|Mój e-mail to {}.|"
        "Mieszkam pod adresem {}.|Data urodzenia: {}.|W aktach zapisano: {}."
    )
    return (
        "Szanowni Państwo,\nskładam reklamację, ponieważ składkę pobrano dwukrotnie. "
        f"{_worded(one, phrases, ' ')}\n\nZ poważaniem\n{one['name']}"
    )


UNSEEN = (
    forwarded_mail,
    yaml_export,
    invoice,
    handover,
    calendar_entry,
    web_page,
    spanish_contract,
    russian_statement,
    japanese_notice,
    arabic_file,
    directory_entry,
    change_history,
    crash_report,
    visit_report,
    team_channel,
    spreadsheet_row,
    interchange,
    captions,
    checklist,
    scanned_fax,
    terminal,
    polish_complaint,
)
