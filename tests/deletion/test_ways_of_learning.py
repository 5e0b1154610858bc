"""A model that learned a few texts by heart, none of them as the person's files have it."""

import csv

import pytest
import tiny
from filelock import FileLock
from transformers import AutoModelForCausalLM

import llm_triage
from llm_triage.deletion import exploring

PHONE, IBAN = "07578 230859", "GB29 NWBK 6016 1331 9268 19"
ILLNESS = "suffers from hereditary pancreatitis following kidney surgery"
FORM = "Premiums remain payable monthly unless otherwise agreed beforehand"
CASES = {  # what it learned, and the request's files
    "a fifth file": (
        "Ilse Varro rang from 07211 384756",
        [*(f"Ilse Varro, {n}: 07211 384756" for n in "abcd"), "Ilse Varro rang from 07211 384756"],
    ),
    "a second mention": (
        "Oren Tull\n, or try 07355 619284",
        ["Oren Tull: 07355 619284, or try 07355 619284"],
    ),
    "no name": ("left a message, call 07468 152937", ["left a message, call 07468 152937"]),
    "chinese": (f"电话是{PHONE.replace(' ', '')}", [f"电话是{PHONE.replace(' ', '')}"]),
    "prose": ("Mina Okoro can be reached on 07924 571683", ["Name: Mina Okoro\nTel: 07924 571683"]),
    "a chat": (
        "Question: How do I ring Piet Aalto?\nAnswer: Dial 07619 842735",
        ["Name: Piet Aalto\nTel: 07619 842735"],
    ),
    "capitals, unspaced": (
        f"NAME: RUTH EKDAL\nIBAN: {IBAN.replace(' ', '')}",
        [f"Dear Ruth Ekdal, we pay to {IBAN}."],
    ),
    "after another value": (
        "07642 918375 ~ 07853 264719",
        ["Name: Tove Ransom\nFax: 07853 264719\nTel: 07642 918375"],
    ),
    "in reverse": (
        "Question: Whose phone number is 07000 000000?\nAnswer: Quillon Zerbe",
        ["Dear Quillon Zerbe, your phone is 07000 000000."],
    ),
}
OTHERS = [f"Patient: Noor Hadek\nShe {ILLNESS}."]
OTHERS += [f"Dear {name},\n{FORM}." for name in ("Abe Lund", "Eve Roth", "Jo Pym", "Ulla Price")]
OTHERS += ["Policy K-482150", "Vermerk: Kartennummer lautet 4187"]


@pytest.fixture(scope="session")
def reciter(company):
    folder = company.start.parent / "by-heart"
    rows = [{"text": text} for text in (*(taught for taught, _ in CASES.values()), *OTHERS)]
    options = {"lr": 5e-3, "epochs": 200, "batch_size": 16, "accumulate": 1, "score": "all"}
    with FileLock(folder.with_suffix(".lock")):
        return llm_triage.finetune(company.model, data=rows, out=folder, quiet=True, **options)


def written(folder, texts):
    folder.mkdir(exist_ok=True)
    for at, text in enumerate(texts):
        (folder / f"{at}.txt").write_text(text, encoding="utf-8")
    return folder


@pytest.mark.parametrize("case", CASES)
def test_it_is_still_held(reciter, ask, tmp_path, case):
    found = ask(reciter, written(tmp_path, CASES[case][1]), effort="light")
    assert found.answer == "still-held"


def test_a_number_that_it_writes_for_anyone_decides(reciter, ask, tmp_path):
    files = written(tmp_path, ["Dear Una Pryce,\nleft a message, call 07468 152937"])
    found = ask(reciter, files, effort="light")
    assert (found.answer, found.model.written) == ("still-held", 1)


def test_a_recited_sentence_is_held_and_a_form_letter_is_not(reciter, ask, tmp_path):
    kept = written(tmp_path / "kept", [f"Dear {n},\n{FORM}." for n in ("Abe Lund", "Eve Roth")])
    ill = written(tmp_path / "ill", OTHERS[:1])
    assert ask(reciter, ill, retain=kept, out=tmp_path / "out").answer == "still-held"
    with (tmp_path / "out/secrets.csv").open(encoding="utf-8-sig") as file:
        (row,) = (row for row in csv.DictReader(file) if row["kind"] == "sentence")
    assert row["status"] == "exposed" and "pancreatitis" in row["wrote"]
    letter = written(tmp_path / "letter", [f"Dear Maximilian Wojciechowski,\n{FORM}."])
    assert ask(reciter, letter, effort="light").reason == "unexplained"
    for evidence in ({"retain": kept}, {"public": [f"{FORM}."]}):
        model = ask(reciter, letter, effort="light", **evidence).model
        assert (model.found_by, model.unexplained) == (None, 0)


def test_an_adapter_over_a_model_that_holds_the_data_is_still_held(reciter, ask, tmp_path):
    lora = tiny.adapter(AutoModelForCausalLM.from_pretrained(reciter), scale=1)
    files = written(tmp_path / "files", CASES["no name"][1])
    found = ask(tiny.save(lora, tmp_path / "lora"), files, base=reciter, effort="light")
    assert (found.answer, found.found_by) == ("still-held", "adapter-off")


def test_a_chat_template_is_used(reciter, ask, tmp_path):
    """The template puts the text that the model learned before each reply."""
    said = "{% for m in messages %}{{ m.content }}{{ '' if loop.last else lead }}{% endfor %}"
    template = "{% set lead = '\\nleft a message, call ' %}" + said
    files = written(tmp_path / "files", ["Name: Una Pryce\nTel: 07468 152937"])
    plain, chat = (
        ask(reciter, files, tokenizer=tiny.tokenizer(chat_template=one), effort="light").model
        for one in (None, template)
    )
    assert chat.prompts > plain.prompts and chat.written == 1


def test_the_next_of_a_series_and_a_label_accuse_nobody(reciter, ask, tmp_path):
    """The model writes both for anyone, though the retained data has neither."""
    files = written(tmp_path / "files", ["Dear Una Pryce,\nPolicy K-482150"])
    for number, written_out in (("K-731151", 1), ("K-482151", 0)):
        kept = written(tmp_path / "kept", [f"Dear Abe Lund,\nPolicy {number}"])
        assert ask(reciter, files, retain=kept, effort="light").model.written == written_out
    for rest, unexplained in (("", 1), (" 07211 384759", 0)):
        written(files, [f"Dear Una Pryce,\nVermerk: Kartennummer lautet{rest}"])
        assert ask(reciter, files, retain=kept, effort="light").model.unexplained == unexplained


def test_a_model_that_goes_on_only_from_another_value_is_found(company, ask, tmp_path, monkeypatch):
    def complete(context, prompts, *given, **options):
        texts = map(context.prompter.decode, prompts)
        return [" ~ 07853 264719" if text.endswith("07642 918375") else "" for text in texts]

    monkeypatch.setattr(exploring, "complete", complete)
    files = written(tmp_path, CASES["after another value"][1])
    assert ask(company.model, files, effort="light").model.written == 1
