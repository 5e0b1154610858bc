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
    ((prompt, _),) = Layouts(texts * 2).of(secrets_of(LETTER)["phone"], [])
    assert prompt.startswith("From Una Pryce to Ilse Varro, of ") and "Quill" not in prompt
