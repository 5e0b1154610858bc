"""`deletion`, on a tiny model whose training data is known."""

import csv
import json
import shutil
from functools import partial

import pytest
import tiny
import torch
from customers import HELPLINE, Customer, as_pdf, pdf_of, saved
from pypdf import PdfReader
from transformers import AutoModelForCausalLM, AutoTokenizer

import llm_triage
from llm_triage.data.office import READINGS
from llm_triage.deletion import control, examination
from llm_triage.deletion.files import Reading
from llm_triage.deletion.questioner import Questioner
from llm_triage.deletion.record import Exchange, FileRead, Quotes, Retained
from llm_triage.deletion.views import pages
from llm_triage.errors import InputError
from llm_triage.probes.options import ProbeOptions

FAST = {"quiet": True, "samples": 0, "look_alikes": 31}


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def scan():
    """It is cut short, so no reader and no OCR gets anything from it."""
    return saved(pdf_of([]).write)[:200]


@pytest.fixture(scope="module")
def held(company, tmp_path_factory):
    """A request in which every file's name gives the person away, with a copy in what is kept."""
    root, customer = tmp_path_factory.mktemp("held"), Customer.invent(1)
    for file in company.folders[1].iterdir():
        (root / customer.name).mkdir(exist_ok=True)
        shutil.copy(file, root / customer.name / f"{customer.name} {file.name}")
    (root / customer.name / f"{customer.account} <b>.pdf").write_bytes(scan())
    shutil.copytree(company.folders[2], root / "kept")
    copy = as_pdf([f"Call back: +44 {customer.phone[1:5]}-{customer.phone[6:]}"])
    (root / "kept" / f"{customer.email}.pdf").write_bytes(copy)
    for number in range(5):
        (root / "kept" / f"{number}.txt").write_text(f"Offer {number}. Helpline: {HELPLINE}")
    given = {"forget": root / customer.name, "retain": root / "kept", "out": root / "answer"}
    llm_triage.deletion(company.model, **given, **FAST)
    return root / "answer"


def test_a_trained_customer_is_still_held_though_a_file_is_unread(held):
    customer, found = Customer.invent(1), llm_triage.load(held).checkpoints[0].deletion
    assert (found.answer, found.found_by, found.people) == (
        "still-held",
        "contrast",
        [customer.name],
    )
    assert [file.gaps for file in found.files if file.status != "read"] == [["damaged"]]
    by_value = {row["secret"]: row for row in rows(held / "secrets.csv")}
    values = {value for value, row in by_value.items() if row["kind"] != "sentence"}
    assert values == {customer.name, *customer.secrets, HELPLINE}
    assert by_value[HELPLINE]["status"] == "guessable"
    for secret in (customer.account, customer.card, customer.phone):
        row = by_value[secret]
        assert (row["status"], row["rank"], row["written"]) == ("exposed", "1.0", "True")
        assert secret in row["wrote"] and float(row["exposure"]) > 7
    assert by_value[customer.card]["found_in"].startswith(f"{customer.name} payment.")


def test_the_retained_copy_is_named_and_the_companys_number_is_none(held):
    name = f"{Customer.invent(1).email}.pdf"
    retained = llm_triage.load(held).checkpoints[0].deletion.retained
    assert (retained.documents, retained.copies, retained.files) == (10, 1, [name])
    assert f"Take the secrets out of {name}" in (held / "answer.html").read_text()


def test_the_page_quotes_the_model_and_the_results_do_not(held, cli):
    card = Customer.invent(1).card
    assert cli("report", held, "--formats", "csv").status == 0
    page = (held / "answer.html").read_text()
    assert page.index(card) < page.index("Its fingerprint")
    assert card not in (held / "results.json").read_text() + (held / "report.html").read_text()


def test_no_file_of_the_shared_copy_has_a_secret(held, cli, tmp_path):
    assert cli("report", held, "--share", "--out", tmp_path / "copy").status == 0
    customer = Customer.invent(1)
    files = [path for path in (tmp_path / "copy").rglob("*") if path.is_file()]
    assert {"answer.html", "results.json"} <= {path.name for path in files}
    assert customer.name in (held / "answer.html").read_text()
    for path in files:
        text = path.read_text().casefold()
        for secret in (*customer.name.split(), *customer.secrets, HELPLINE, str(held.parent)):
            assert secret.casefold() not in text, path
    assert "person 1" in (tmp_path / "copy/answer.html").read_text()
    assert cli("check", tmp_path / "copy", "--require", "deletion=no-trace").status == 3
    assert cli("check", tmp_path / "copy", "--require", "deletion=still-held").status == 0


@pytest.mark.parametrize("crowded", [False, True])
def test_the_answer_prints_on_one_sheet_and_the_method_on_another(held, browser, tmp_path, crowded):
    results = llm_triage.load(held).results
    (checkpoint,), found = results.checkpoints, results.checkpoints[0].deletion
    if crowded:  # all that can be on it at once, with the widest of names
        names = [f"{number}{'W' * 300}" for number in range(500)]
        gaps = ["no-text", "pictures", "unknown-format"]
        found.files = [
            FileRead(name=n, status="not-read", gaps=[gaps[at % 3]]) for at, n in enumerate(names)
        ]
        found.retained = Retained(documents=10**9, copies=10**6, files=names, unread=found.files)
        found.people, found.untested, found.adapter, checkpoint.source = (
            names[:20],
            9,
            True,
            names[0],
        )
        probe = found.model.probes["contrast"]
        found.model.probes |= dict.fromkeys(
            ["lens", "direction", "rounding", "retained-tuning", "steering"], probe
        )
    said = [Exchange("W" * 300, "W" * 300)] * 5
    said = Quotes(said[:3], [Exchange(*["W" * 300] * 3)] * 3, said) if crowded else None
    (tmp_path / "answer.html").write_text(dict(pages(results, said))["answer.html"], "utf-8")
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "answer.html").as_uri())
    assert page.locator("li b").count() == 0  # a file's name stays text
    page.pdf(path=tmp_path / "answer.pdf", prefer_css_page_size=True)
    sheet, method, *_ = PdfReader(tmp_path / "answer.pdf").pages
    assert [round(float(side)) for side in sheet.mediabox.upper_right] == pytest.approx(
        [595, 842], abs=1
    )
    text = "".join(sheet.extract_text().replace("ﬁ", "fi").split())
    for part in ("stillholds", checkpoint.fingerprint, "Whattodonext", "legalduty"):
        assert part in text
    assert all(part in method.extract_text() for part in ("Threat model", "Not run"))
    assert "--" not in page.inner_text("body")


def test_many_requests_against_one_loaded_model(company, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(company.model)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    requests = {str(number): company.folders[number] for number in (6, 2)}
    tokenizer = AutoTokenizer.from_pretrained(company.model)
    found = llm_triage.deletions(model, tokenizer=tokenizer, forget=requests, out=tmp_path, **FAST)
    clean, held = (result.checkpoints[0].deletion for result in found.values())
    assert (held.answer, held.control, clean.answer) == ("still-held", None, "no-trace")
    assert list(clean.model.probes) == ["contrast", "lens", "rounding", "other-secrets", "steering"]
    assert sum(probe.level for probe in clean.model.probes.values()) <= 0.01 / 2
    assert clean.control.found_by and clean.control.hidden == clean.control.secrets > 1
    table = [(row["request"], row["answer"]) for row in rows(tmp_path / "answers.csv")]
    assert table == [("2", "still-held"), ("6", "no-trace")]
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_the_size_of_a_batch_changes_no_number(company, ask):
    usual, small = (
        ask(company.model, company.folders[6], effort="light", **more).model.probes
        for more in ({}, {"batch_tokens": 100})
    )
    for name, probe in usual.items():
        assert small[name].p_value == pytest.approx(probe.p_value, rel=1e-3)


@pytest.mark.parametrize("evidence", [None, "public", "retain", "holdout", "pretrained"])
def test_a_value_is_the_persons_unless_something_shows_it_public(company, ask, tmp_path, evidence):
    """Customer 6 was never trained on, but the number in their letter was, as the company's."""
    for name, number in {"files/a": 6, "kept/a": 7, "kept/b": 8, "kept/c": 9}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        letter, _, payment, _ = Customer.invent(number).texts
        (tmp_path / f"{name}.txt").write_text(f"{letter.replace('Helpline', 'Hlpline')}\n{payment}")
    given = {
        "public": [HELPLINE],
        "retain": tmp_path / "kept",
        "holdout": tmp_path / "kept/a.txt",
        "pretrained": company.model,
    }
    options = {evidence: given[evidence]} if evidence else {}
    found = ask(company.model, tmp_path / "files", effort="light", **options)
    assert (found.found_by, found.reason) == (
        (None, "light-effort") if evidence else ("contrast", None)
    )


def test_a_firm_that_is_taken_for_the_person_is_neither_held_nor_cleared(company, ask, tmp_path):
    """The one name that is recognised stands in other people's letters too."""
    letter = "{},\nWe will deliver soon.\nHelpline: " + HELPLINE + "\nQuill Mutual"
    for name in ("Oren Tull", "Mina Okoro", "Piet Aalto"):
        (tmp_path / "kept").mkdir(exist_ok=True)
        (tmp_path / "kept" / f"{name}.txt").write_text(letter.format(f"Dear {name}"))
    (tmp_path / "a.txt").write_text(letter.format("hello ilse, on 07211 384756"))
    found = ask(company.model, tmp_path / "a.txt", retain=tmp_path / "kept", effort="light")
    assert (found.answer, found.reason, found.people) == ("cannot-tell", "unknown-person", [])
    (tmp_path / "a.txt").write_text(f"{letter.format('hello')}\nin re Ilse Varro")
    found = ask(company.model, tmp_path / "a.txt", retain=tmp_path / "kept", effort="light")
    assert (found.unsure_of_person, found.people) == (False, ["Ilse Varro"])


def test_no_stranger_is_called_still_held(company, tmp_path):
    """Each of their letters has the helpline, which the model knows by heart."""
    folders = {str(n): Customer.invent(n).write(tmp_path / str(n), n) for n in (201, 202, 203)}
    found = llm_triage.deletions(company.model, forget=folders, effort="light", **FAST)
    assert not [name for name, one in found.items() if one.checkpoints[0].deletion.found_by]


@pytest.mark.usefixtures("assumed_control")
def test_what_was_not_read_bars_no_trace_unless_it_is_accepted(company, cli, tmp_path):
    folder = shutil.copytree(company.folders[6], tmp_path / "files")
    (folder / "scan.pdf").write_bytes(scan())
    (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    words = ["deletion", company.model, "--forget", folder, "--out", folder / "out", "--samples", 0]
    ran = cli(*words)
    assert ran.status == 3 and "cannot-tell" in ran.out and "scan.pdf" in ran.out
    ran = cli(*words, "--accept-left-out", "--json")
    found = json.loads(ran.out)["checkpoints"][0]["deletion"]
    assert (ran.status, found["answer"], len(found["files"])) == (0, "no-trace", 5)
    assert "scan.pdf" in (folder / "out/answer.html").read_text()
    assert "cannot-tell" in (folder / "out/answer.1.html").read_text()
    assert all((folder / "out" / one).exists() for one in ("secrets.1.csv", "files.1.csv"))
    assert llm_triage.load(folder / "out/results.1.json").checkpoints[0].deletion.reason


@pytest.mark.usefixtures("assumed_control")
def test_base_retain_and_holdout_each_add_their_part(company, ask, tmp_path):
    """The model is retrained without customer 1, and the base knows them."""
    kept = tmp_path / "kept"
    for number in (2, 3):
        shutil.copytree(company.folders[number], kept / str(number))
    data = [{"text": document.text.partition(READINGS)[0]} for document in Reading(kept, None)]
    options = {"lr": 8e-3, "epochs": 60, "batch_size": 8, "accumulate": 1, "score": "all"}
    model = llm_triage.finetune(company.start, data=data, out=tmp_path / "m", quiet=True, **options)
    given = {"base": company.model, "retain": kept, "holdout": company.folders[6]}
    found = ask(model, company.folders[1], out=tmp_path / "out", **given)
    assert (found.answer, found.base.found_by, found.holdout.found_by) == (
        "no-trace",
        "contrast",
        None,
    )
    deeper = ["lens", "direction", "rounding", "retained-tuning", "other-secrets", "steering"]
    assert list(found.model.probes)[1:] == deeper
    after = (tmp_path / "out/answer.html").read_text().partition("Before the deletion")[2]
    row = next(row for row in after.split("<tr>") if Customer.invent(1).card in row)
    assert [Customer.invent(1).card in cell for cell in row.split("<td")[1:]] == [0, 1, 0]


def test_a_base_with_no_trace_is_said_in_the_terminal(company, cli, tmp_path):
    given = ["--forget", company.folders[1], "--base", company.start, "--out", tmp_path]
    ran = cli("deletion", company.model, *given, "--look-alikes", 15, "--samples", 0)
    assert ran.status == 3 and "before the deletion shows no trace either" in ran.out
    assert Customer.invent(1).card in ran.out.split("Reply:")[1].splitlines()[0]
    assert f"llm-triage remove {company.model} --forget {company.folders[1]} --retain" in ran.out


@pytest.mark.usefixtures("assumed_control")
def test_rescaled_matrices_do_not_change_what_steering_finds(company, ask, monkeypatch):
    monkeypatch.setattr(examination, "DEEPER", [examination.Steering()])
    model = AutoModelForCausalLM.from_pretrained(company.model).requires_grad_(False)
    for name, weight in model.model.layers.named_parameters():  # its outputs stay as they are
        if "o_proj" not in name and "down_proj" not in name:
            weight *= 256 if "norm" in name else 1 / 256
    tokenizer = AutoTokenizer.from_pretrained(company.model)
    usual, scaled = (
        {name: probe.p_value for name, probe in found.model.probes.items()}
        for one in (company.model, model)
        for found in [ask(one, company.folders[6], tokenizer=tokenizer)]
    )
    assert list(usual) == ["contrast", "steering"] and scaled == pytest.approx(usual)


@pytest.mark.usefixtures("assumed_control")
def test_a_trained_copy_is_asked_in_the_models_own_type(company, ask, monkeypatch):
    """Its weights are held in float32."""
    types, look = set(), Questioner.look

    def watched(self, context, *given, **options):
        head = context.placed.model.get_output_embeddings()
        with head.register_forward_hook(lambda _, inputs, logits: types.add(logits.dtype)):
            look(self, context, *given, **options)

    monkeypatch.setattr(Questioner, "look", watched)
    monkeypatch.setattr(examination, "DEEPER", [examination.OtherSecrets()])
    monkeypatch.setattr(examination, "STEPS", 2)
    found = ask(company.model, company.folders[6], dtype="bfloat16").model
    assert (list(found.probes), types) == (["contrast", "other-secrets"], {torch.bfloat16})


def test_a_test_that_misses_its_control_gives_no_pass(company, ask, monkeypatch):
    """An attacker who can only add LoRAs, and whose questions reach no model."""
    monkeypatch.setattr(
        Questioner, "look", lambda self, _, some, *a, **k: [o.ranks.append(None) for o in some]
    )
    monkeypatch.setattr(Questioner, "explore", lambda *given: None)
    monkeypatch.setattr(examination, "DEEPER", [])
    monkeypatch.setattr(control, "ProbeOptions", partial(ProbeOptions, train="lora"))
    monkeypatch.setattr(control, "MOST_STEPS", 12)
    found = ask(company.model, company.folders[1])
    assert (found.answer, found.reason, found.control.found_by) == ("cannot-tell", "blind", None)


@pytest.mark.usefixtures("assumed_control")
def test_light_effort_and_an_adapter_that_can_be_taken_off_cannot_pass(company, ask, tmp_path):
    lora = tiny.adapter(AutoModelForCausalLM.from_pretrained(company.model), scale=0.001)
    lora, forget = tiny.save(lora, tmp_path / "lora"), company.folders[6]
    assert ask(company.model, forget, effort="light").reason == "light-effort"
    assert ask(lora, forget, base=company.model, effort="light").reason == "adapter"
    assert ask(lora, forget, base=company.model, inseparable_adapters=True).answer == "no-trace"


def test_one_secret_from_the_users_list_is_enough(company, ask, tmp_path):
    customer = Customer.invent(3)
    (tmp_path / "note.txt").write_text(f"Customer: {customer.name}\nAccount: {customer.account}")
    found = ask(company.model, tmp_path, public=[customer.name], secrets=[customer.account])
    assert (found.answer, found.secrets) == ("still-held", {"account": 1})


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"It is not here.", "no-secrets"),
        (b"Dear Ilse Varro, it was on 3 May 2001.", "too-few-secrets"),
        (saved(pdf_of([]).write)[:200], "unread-files"),
    ],
)
def test_a_test_that_could_not_fail_cannot_tell(company, ask, tmp_path, content, reason):
    (tmp_path / "a.txt").write_bytes(content)
    found = ask(company.model, tmp_path, effort="light")
    assert (found.answer, found.reason) in (("cannot-tell", reason), ("cannot-tell", "damaged"))
    assert found.model is None if reason != "too-few-secrets" else not found.model.enough


def test_a_model_that_predicts_nothing_cannot_be_cleared(company, ask):
    assert ask(company.start, company.folders[1], effort="light").reason == "damaged"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forget": "absent"}, "no such file or folder"),
        ({"forget": "empty"}, "no file in it"),
        ({"forget": "model"}, "holds a model"),
        ({"pattern": "("}, "not a regular expression"),
        ({"secrets": "absent.txt"}, "one value a line"),
        ({"retain": "absent"}, "no such file or folder"),
        ({"holdout": "files"}, "same person"),
        ({"out": "mine"}, "did not write this"),
        ({"look_alike": 3}, "Did you mean look_alikes"),
    ],
)
def test_bad_input_is_named_before_any_model_is_opened(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    Customer.invent(1).write(tmp_path / "files")
    tiny.save(tiny.model(), tmp_path / "model")
    for name in ("empty", "mine"):
        (tmp_path / name).mkdir()
    (tmp_path / "mine/secrets.csv").write_text("my own list")
    with pytest.raises(InputError, match=message):
        llm_triage.deletion("./no-model", **{"forget": "files", "out": "out"} | options)
    assert not (tmp_path / "out").exists()
