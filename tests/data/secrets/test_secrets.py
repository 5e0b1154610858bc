"""Finding secrets, making look-alikes, and searching for copies."""

import random
import re
from itertools import permutations

import pytest
from customers import Customer
from stdnum import luhn

from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.secrets.collect import Secret, collect
from llm_triage.data.secrets.look_alikes import is_test_card, look_alikes, possibilities, respelt
from llm_triage.data.secrets.search import Search
from llm_triage.data.secrets.spans import find_secrets, find_sentences
from llm_triage.data.secrets.words import digits_of
from llm_triage.deletion.files import Reading


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("Dear Zoë O'Varro-Lind,", "name", "Zoë O'Varro-Lind"),
        ("Dear Zoe\u0308 Varro,", "name", "Zoe\u0308 Varro"),
        ("write to i.varro+a@mail.example.com.", "email", "i.varro+a@mail.example.com"),
        ("on +44 7700 900123.", "phone", "+44 7700 900123"),
        ("on (415) 555\u20110142", "phone", "(415) 555\u20110142"),
        ("paid by 4111 1111 1111 1111 today", "card", "4111 1111 1111 1111"),
        ("to GB82 WEST 1234 5698 7654 32.", "account", "GB82 WEST 1234 5698 7654 32"),
        ("SSN: 078-05-1120", "account", "078-05-1120"),
        ("at 14b Quill Mill Lane, they said", "address", "14b Quill Mill Lane"),
        ("in der Lindenstraße 12", "address", "Lindenstraße 12"),
        ("born March 3rd, 1984", "date", "March 3rd, 1984"),
        ("born 03.11.1984.", "date", "03.11.1984"),
        ("电话是07578230859。", "phone", "07578230859"),
        ("電話は０９０－８２３０－８５９１です", "phone", "０９０－８２３０－８５９１"),
        ("전화는010-8230-8591입니다", "phone", "010-8230-8591"),
        ("โทร0812308591ครับ", "account", "0812308591"),
        ("هاتف ٠٥٠٨٢٣٠٨٥٩", "phone", "٠٥٠٨٢٣٠٨٥٩"),
        ("फोन ९८७५८२३०८५", "phone", "९८७५८२३०८५"),
        ("тел.89168230859", "phone", "89168230859"),
        ("请打+86 138 8230 8591找我", "phone", "+86 138 8230 8591"),
        ("邮箱是wang82@example.com谢谢", "email", "wang82@example.com"),
        ("账号DE89370400440532013000已", "account", "DE89370400440532013000"),
        ("生于1984年3月12日的", "date", "1984年3月12日"),
        ("am 3. März 1984 in", "date", "3. März 1984"),
        ("姓名：王小明，", "name", "王小明"),
        ("Dear 王伟,", "name", "王伟"),
        ("Dear محمد الفارس,", "name", "محمد الفارس"),
        ("paid,김민준,today", "name", "김민준"),
        ("account\t48,213,977\t", "account", "48,213,977"),
        ("id,phone,plan\nK-482153,", "account", "K-482153"),
        ("от Ирина Варрова", "name", "Ирина Варрова"),
        ("phone\t7578230859.0\t", "phone", "7578230859"),
        ("4187 2446 7008 4707 12/27", "card", "4187 2446 7008 4707"),
        ("to nl91 abna 0417 1643 00 by then", "account", "nl91 abna 0417 1643 00"),
        ("to BE68 5390 0754 7034 AND", "account", "BE68 5390 0754 7034"),
        ("to GB82 WEST 1234 5698 7654 33, mistyped", "account", "GB82 WEST 1234 5698 7654 33"),
    ],
)
def test_each_kind_is_found_whole(text, kind, value):
    assert [(span.kind, span.text) for span in find_secrets(text)] == [(kind, value)]


@pytest.mark.parametrize("separator", [",", ";", "\t", '","'])
def test_the_cells_of_a_row_are_found_in_any_order(separator):
    cells = ["07700 938271", "14 Quill Road", "48210937", "03.11.1984", "4002 9755 0473 6888"]
    for row in permutations(cells):
        assert [span.text for span in find_secrets(separator.join(row))] == list(row)


def test_prices_years_and_companies_are_none():
    assert find_secrets("In 2019 Quill Trading Ltd paid $1,250,000.50 for 3.14159265 tonnes.") == []


def test_the_users_pattern_and_the_person_are_found():
    texts = ["Dear Ilse Varro, your badge is zq-kkt.", "Oren Tull met Ilse Varro on 3 May 2001."]
    corpus = Corpus.of([Document(str(at), t) for at, t in enumerate(texts)], "forget", "forget")
    secrets = collect(corpus, patterns=[re.compile(r"zq-\w+")])
    assert (secrets.people, secrets.sure_of_people) == (["Ilse Varro"], True)
    assert {one.value: one.files for one in secrets.found if one.kind != "sentence"} == {
        "Ilse Varro": ["0", "1"],
        "zq-kkt": ["0"],
        "Oren Tull": ["1"],
        "3 May 2001": ["1"],
    }


def test_a_title_may_be_a_surname():
    assert [span.text for span in find_secrets("Lieber Kunde Oren Lieber")] == ["Oren Lieber"]


def test_a_street_is_not_taken_for_the_person():
    text = "Left at Flat 28B, Stewart Junctions. It belongs to Ilse Varro."
    assert collect(Corpus.of([Document("", text)], "forget", "forget")).people == ["Ilse Varro"]


@pytest.mark.parametrize(
    "texts",
    [
        ["Session opened by Oren Tull\n[Ilse Varro] set a password"],
        ["Kunde Ilse Varro teilt mit", "Regards,\nOren Tull"],
        ["Asiakas Ilse Varro soitti", "who=Ilse Varro"],
    ],
)
def test_neither_the_staff_nor_a_title_is_taken_for_the_person(texts):
    documents = Corpus.of([Document("", text) for text in texts], "forget", "forget")
    assert collect(documents).people == ["Ilse Varro"]


@pytest.mark.parametrize(
    "texts",
    [
        ["Name          | Ilse Varro\nNote          | fell ill"],
        ["Name | Ilse Varro\nNote | fell ill", "as agreed with Ilse Varro"],
        ["for Ilse Varro\nIBAN follows", "opened by Oren Tull\nINFO done for Ilse Varro"],
        ["Oren Tull rang.\nfull_name: Ilse Varro"],
        ["Oren Tull rang.\nName.......... Ilse Varro"],
    ],
)
def test_the_person_is_found_in_a_form_without_the_next_lines_label(tmp_path, texts):
    for at, text in enumerate(texts):
        (tmp_path / f"{at}.txt").write_text(text, encoding="utf-8")
    assert collect(Corpus(Reading(tmp_path, None), "forget", "forget", "")).people == ["Ilse Varro"]


@pytest.mark.parametrize("number", range(1, 5))
def test_look_alikes_have_the_secrets_form(number):
    customer = Customer.invent(number)
    for kind in ("phone", "account", "card"):
        value = getattr(customer, kind)
        others = look_alikes(Secret(value, kind, None), 63, random.Random(0)).values
        assert len({value, *others}) == 64
        assert {re.sub(r"\d", "0", one) for one in others} == {re.sub(r"\d", "0", value)}
        assert {one[:4] for one in others} == {value[:4]}
    assert all(luhn.is_valid(digits_of(one)) for one in others)


def test_what_anyone_would_guess_has_no_look_alikes_and_proves_nothing():
    def left(value, kind="phone", shown=""):
        return possibilities(Secret(value, kind, "Ilse Varro"), shown)

    assert not look_alikes(Secret("0800 123456", "phone", None), 9, random.Random(0))
    assert min(left("07700 938271"), left("14 Quill Road", "address")) >= 5000
    assert left("0800 123456") < 5000 and left("07700 938271", shown="07700 938270 or") == 1
    assert left("INV-20240312", "account") < 5000 and left("123 Main Street", "address") < 5000
    assert left("ilse.varro@gmail.com", "email", "Dear Ilse Varro") == 1


def test_a_look_alike_follows_the_spelling():
    assert respelt("07700 931234", "07700 938271", "+٤٤-٧٧٠٠٩٣٨٢٧١") == "+٤٤-٧٧٠٠٩٣١٢٣٤"


def test_a_copy_is_found_however_it_is_spelt():
    kinds = {"Ilse Varro": "name", "王小明": "name", "07700 938271": "phone"}
    secrets = [Secret(value, kind, None) for value, kind in kinds.items()]
    search = Search(secrets)
    assert search("ILSE\nVARRO, +44 (7700) 938-271") == secrets[::2]
    assert search("客户王小明的电话是０７７００９３８２７１号") == secrets[1:]
    assert search("Ilse Varrow, 07700 938272") == []


def test_the_text_between_values_is_kept_by_the_sentence_or_cell():
    text = "Diagnosis: HIV\nShe fell ill with lupus, too. Call 07700 938271.\n她患有晚期肺癌。"
    found = [span.text for span in find_sentences(text, find_secrets(text))]
    assert found == ["HIV", "She fell ill with lupus, too", "她患有晚期肺癌"]


@pytest.mark.parametrize(
    "row", ["lupus,7", "7;lupus", '"lupus"\t7', "<ill>lupus</ill>", "ill=lupus&n=7", "« lupus »"]
)
def test_a_cell_of_one_word_is_kept_in_any_column(row):
    assert "lupus" in [span.text for span in find_sentences(row, [])]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("or write to varro82@example.com\nPremiums are due", "varro82@example.com"),
        ("card,4.187244670084707E+15", "4187244670084707"),
        ("call \x1b[32m07578 230859\x1b[0m", "07578 230859"),
        ("I pay\nto my own GB29 NWBK 6016 1331 9268 19", "GB29 NWBK 6016 1331 9268 19"),
    ],
)
def test_a_file_gives_the_whole_value_and_no_part_of_it(tmp_path, text, value):
    (tmp_path / "a.txt").write_text(text, encoding="utf-8")
    found = collect(Corpus(Reading(tmp_path, None), "forget", "forget", "")).found
    assert value in [one.value for one in found]
    assert not [one for one in found if f"{one.value} " in value or value in one.value[:-1]]


@pytest.mark.parametrize(
    ("text", "dates"),
    [
        ('name,DOB,paid\n"Varro, Ilse",26056,30000', ["1971-05-03"]),
        ("Customers\nName\tGeburtsdatum\nIlse Varro\t26056.0", ["1971-05-03"]),
        ('{"name": "Ilse Varro", "date_of_birth": 26056}', ["1971-05-03"]),
        ("name;dob\nIlse Varro;26.056\nIlse Varro;2.6057E+04", ["1971-05-03", "1971-05-04"]),
        ("name,dob\nIlse Varro,nan\nIlse Varro,inf\nIlse Varro,26056.5", []),
        ("name,year of birth\nIlse Varro,1971", []),
        ("Ilse Varro was born in 26056 Oakley", []),
    ],
)
def test_a_date_of_birth_may_be_a_spreadsheets_count_of_days(text, dates):
    found = collect(Corpus.of([Document("", text)], "forget", "forget")).found
    assert [one.value for one in found if one.is_birthday] == dates


def test_a_long_number_is_ranked_before_its_guessable_ending():
    found = look_alikes(
        Secret("GB26 KSPH 9375 7998 8453 00", "account", None), 63, random.Random(0)
    )
    assert found.possible > 10**5 and all(one.endswith(" 00") for one in found.values)


def test_every_mention_in_every_file_is_a_place():
    texts = [f"Dear Ilse Varro, {n} is 07700 938271, and again {n}: 07700-938271" for n in "abcde"]
    corpus = Corpus.of([Document(str(at), t) for at, t in enumerate(texts)], "forget", "forget")
    (phone,) = (one for one in collect(corpus).found if one.kind == "phone")
    assert len(phone.places) == 10
    assert all("Ilse Varro" in one.context and "938" not in one.context for one in phone.places)


def test_three_equal_digits_do_not_make_a_card_a_test_number():
    assert is_test_card("4242 4242 4242 4242") and is_test_card("4012 8888 8888 1881")
    assert not is_test_card("4002 9755 0473 6888")
