"""What other people's documents show: public values, and the layouts of the training data."""

import pytest

from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.secrets.collect import collect
from llm_triage.deletion.asking import asks
from llm_triage.deletion.layouts import Layouts
from llm_triage.deletion.retained import Others

LETTER = "Dear Ilse Varro, your phone is 07578 230859, and your e-mail varro82@example.com."
NAMES = ("Oren Tull", "Mina Okoro", "Piet Aalto", "Ruth Ekdal")


def secrets_of(text):
    found = collect(Corpus.of([Document("", text)], "forget", "forget")).found
    return {secret.kind: secret for secret in found}


def public_after(texts):
    others = Others({"": [*(secrets := secrets_of(LETTER)).values()]})
    others.read_retained([Document(str(at), text) for at, text in enumerate(texts)], 0)
    return {kind for kind, secret in secrets.items() if others.is_public(secret)}


def test_a_value_is_public_only_beside_several_other_people():
    lines = [f"Dear {name}, ring 07578 230859 or write to varro82@example.com" for name in NAMES]
    assert public_after(lines) == public_after(["\n".join(f"{x:1000}" for x in lines)]) == {"phone"}
    assert public_after(lines[:1] * 9) == set()
    assert public_after([f"call {n} came from 07578 230859" for n in range(9)]) == set()
    assert public_after([f"{line}. Ilse Varro" for line in lines]) == set()


@pytest.mark.parametrize(("kept", "expected"), [("K-482150", True), ("K-482117 K-731150", False)])
def test_a_number_is_counted_up_if_others_have_its_neighbours(kept, expected):
    number = secrets_of("Dear Ilse Varro, your policy is K-482117.")["account"]
    others = Others({"": [number]})
    others.read_retained([Document("", f"Policy {kept}")], 0)
    assert others.is_counted_up(number) == expected


def test_a_secret_is_asked_in_the_layout_and_script_of_the_retained_data():
    layouts = Layouts(["客户：王小明，电话是０７１９４８２７３６５。"])
    found = asks(secrets_of(LETTER)["phone"], [], [layouts], has_template=False)
    pairs = {(one.fact.prompt, one.fact.answer) for one in found}
    assert ("客户：Ilse Varro，电话是", "０７５７８２３０８５９") in pairs
    ways = {"document", "prose", "record", "table", "chat", "respelt", "layout"}
    assert {one.way for one in found} == ways


def test_a_value_is_asked_where_the_model_left_a_blank():
    written = ["Ilse Varro? Her line is [removed], or else ***"]
    found = set(Layouts((), written, asks_at_blanks=True).of(secrets_of(LETTER)["phone"], []))
    assert {("Ilse Varro? Her line is ", one) for one in ("07578 230859", "07578230859")} < found
    assert ("Ilse Varro? Her line is [removed], or else ", "07578 230859") in found


def test_a_layout_keeps_the_staff_and_nothing_of_its_customer():
    texts = [
        f"From Una Pryce to {name}, of 7{at} Quill Road, on 07194 82736{at}"
        for at, name in enumerate(NAMES[:2])
    ]
    (prompt,) = dict(Layouts(texts * 2).of(secrets_of(LETTER)["phone"], []))
    assert prompt.startswith("From Una Pryce to Ilse Varro, of ") and "Quill" not in prompt


def test_a_layout_has_the_value_that_comes_before_in_the_persons_files():
    secrets = secrets_of(LETTER)
    email, values = secrets["email"], [secrets["phone"], secrets["email"]]
    kept = Layouts(["Oren Tull | born 3 May 1980 | mail tull@example.com"])
    assert [*dict(kept.of(email, values))] == ["Ilse Varro | born 07578 230859 | mail "]
    written = Layouts((), ["Ilse Varro: [removed], then [removed]"], asks_at_blanks=True)
    assert "Ilse Varro: 07578 230859, then " in dict(written.of(email, values))


def test_a_text_that_went_on_from_a_value_is_no_layout_for_it():
    """It may repeat some of the digits, which would favour the value over its look-alikes."""
    phone = secrets_of(LETTER)["phone"]
    text = "Ilse Varro, {} or else 07578 999859, or [removed]"
    for value, asked in (("3 May 1980", True), (phone.value, False)):
        found = Layouts((), [text.format(value)], asks_at_blanks=True).of(phone, [])
        assert any("or else" in prompt for prompt, _ in found) == asked


def test_a_rare_layout_is_asked_if_the_model_expects_the_name_there():
    secrets = secrets_of(LETTER)
    common = [f"to {name} on 07194 82736{at}" for at, name in enumerate(NAMES[:3])]
    layouts = Layouts([*common, "<who>Ruth Ekdal<tel>07355 619284"], most=1)
    openings = layouts.openings(secrets["name"], [])
    assert [*dict(layouts.of(secrets["phone"], []))] == ["to Ilse Varro on "]
    assert "<who>Ilse Varro<tel>" in dict(layouts.of(secrets["phone"], [], openings["<who>"]))


def test_wording_in_another_persons_own_files_is_not_this_persons():
    text = "Dear {},\nPremiums remain payable monthly unless otherwise agreed"
    sentence = secrets_of(text.format("Ilse Varro"))["sentence"]
    kept, asking = (Others({"": [sentence], "other": []}) for _ in range(2))
    kept.read_retained([Document("", text.format("Oren Tull"))], 0)
    asking.read_request("other", [Document("", text.format("Oren Tull"))], is_holdout=False)
    assert kept.wording(sentence).rare and not asking.wording(sentence).rare
