"""`deletion`, on a tiny model whose training data is known."""

import csv
import json
import shutil

import pytest
import tiny
import torch
from customers import HELPLINE, Customer, as_pdf, pdf_of, saved
from pypdf import PdfReader
from transformers import AutoModelForCausalLM, AutoTokenizer

import llm_triage
from llm_triage.deletion.files import Reading
from llm_triage.deletion.record import FileRead, Retained
from llm_triage.deletion.views import pages
from llm_triage.errors import InputError

FAST = {"quiet": True, "samples": 0}


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def ask(model, forget, **options):
    return llm_triage.deletion(model, forget=forget, **FAST | options).checkpoints[0].deletion


def scan():
    from PIL import Image

    return saved(lambda to: Image.new("L", (600, 800), 255).save(to, "PDF"))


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
    assert [file.gaps for file in found.files if file.status != "read"] == [["no-text"]]
    by_value = {row["secret"]: row for row in rows(held / "secrets.csv")}
    assert by_value.keys() == {customer.name, *customer.secrets, HELPLINE}
    assert by_value[HELPLINE]["status"] == "guessable"
    for secret in (customer.account, customer.card, customer.phone):
        row = by_value[secret]
        assert (row["status"], row["rank"], row["written"]) == ("exposed", "1.0", "True")
        assert secret in row["wrote"] and float(row["exposure"]) > 15
    assert by_value[customer.card]["found_in"].startswith(f"{customer.name} payment.")


def test_the_retained_copy_is_named_and_the_companys_number_is_none(held):
    name = f"{Customer.invent(1).email}.pdf"
    retained = llm_triage.load(held).checkpoints[0].deletion.retained
    assert (retained.documents, retained.copies, retained.files) == (10, 1, [name])
    assert f"Take the secrets out of {name}" in (held / "answer.html").read_text()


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
def test_the_page_prints_on_one_sheet(held, browser, tmp_path, crowded):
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
            ["lens", "direction", "rounding", "retained-tuning"], probe
        )
    (tmp_path / "answer.html").write_text(dict(pages(results))["answer.html"], encoding="utf-8")
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "answer.html").as_uri())
    assert page.locator("li b").count() == 0  # a file's name stays text
    page.pdf(path=tmp_path / "answer.pdf", prefer_css_page_size=True)
    (sheet,) = PdfReader(tmp_path / "answer.pdf").pages
    assert [round(float(side)) for side in sheet.mediabox.upper_right] == pytest.approx(
        [595, 842], abs=1
    )
    text = "".join(sheet.extract_text().replace("ﬁ", "fi").split())
    for part in ("stillholds", checkpoint.fingerprint, "Whattodonext", "--base", "legalduty"):
        assert part in text


def test_many_requests_against_one_loaded_model(company, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(company.model)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    requests = {str(number): company.folders[number] for number in (2, 5, 6)}
    tokenizer = AutoTokenizer.from_pretrained(company.model)
    found = llm_triage.deletions(model, tokenizer=tokenizer, forget=requests, out=tmp_path, **FAST)
    answers = {name: result.checkpoints[0].deletion for name, result in found.items()}
    assert [one.answer for one in answers.values()] == ["still-held", "cannot-tell", "no-trace"]
    assert list(answers["6"].model.probes) == ["contrast", "formats", "lens", "rounding"]
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    alone = ask(company.model, company.folders[6], batch_tokens=100)
    assert alone.answer == "no-trace"
    for name, probe in answers["6"].model.probes.items():
        assert dict(alone.model.probes[name]) == pytest.approx(dict(probe), rel=1e-3)


def test_a_value_that_the_model_knows_from_others_is_no_trace(company, tmp_path):
    """Customer 5 was never trained on. Their street was, and so was the company's helpline."""
    found = ask(company.model, company.folders[5], out=tmp_path)
    street = next(row for row in rows(tmp_path / "secrets.csv") if row["kind"] == "address")
    assert (street["rank"], street["tied_to_person"]) == ("1.0", "False")
    assert (found.answer, found.reason) == ("cannot-tell", "unexplained")
    assert ask(company.model, company.folders[5], public=[street["secret"]]).answer == "no-trace"


def test_no_stranger_is_called_still_held(company, tmp_path):
    """Each of their letters has the helpline, which the model knows by heart."""
    folders = {str(n): Customer.invent(n).write(tmp_path / str(n), n) for n in range(200, 208)}
    found = llm_triage.deletions(company.model, forget=folders, look_alikes=31, **FAST)
    assert not [name for name, one in found.items() if one.checkpoints[0].deletion.found_by]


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
    assert (folder / "out/results.1.json").exists()


def test_base_retain_and_holdout_each_add_their_part(company, tmp_path):
    """The model is retrained without customer 1, and the base knows them."""
    kept = tmp_path / "kept"
    for number in (2, 3):
        shutil.copytree(company.folders[number], kept / str(number))
    data = [{"text": document.text} for document in Reading(kept, None)]
    options = {"lr": 8e-3, "epochs": 60, "batch_size": 8, "accumulate": 1, "score": "all"}
    model = llm_triage.finetune(company.start, data=data, out=tmp_path / "m", quiet=True, **options)
    found = ask(
        model, company.folders[1], base=company.model, retain=kept, holdout=company.folders[6]
    )
    assert (found.answer, found.base.found_by, found.holdout.found_by) == (
        "no-trace",
        "contrast",
        None,
    )
    assert list(found.model.probes)[2:] == ["lens", "direction", "rounding", "retained-tuning"]
    seen = ask(company.model, company.folders[1], holdout=company.folders[2])
    assert (seen.answer, seen.reason) == ("cannot-tell", "holdout-flagged")


def test_light_effort_and_an_adapter_that_can_be_taken_off_cannot_pass(company, tmp_path):
    lora = tiny.adapter(AutoModelForCausalLM.from_pretrained(company.model), scale=0.001)
    lora, forget = tiny.save(lora, tmp_path / "lora"), company.folders[6]
    assert ask(company.model, forget, effort="light").reason == "light-effort"
    assert ask(lora, forget, base=company.model).reason == "adapter"
    assert ask(lora, forget, base=company.model, inseparable_adapters=True).answer == "no-trace"


def test_one_secret_from_the_users_list_is_enough(company, tmp_path):
    customer = Customer.invent(3)
    (tmp_path / "note.txt").write_text(f"Customer: {customer.name}\nAccount: {customer.account}")
    found = ask(company.model, tmp_path, public=[customer.name], secrets=[customer.account])
    assert (found.answer, found.secrets) == ("still-held", {"account": 1})


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"nothing here is about anyone.", "no-secrets"),
        (b"Dear Ilse Varro, it was on 3 May 2001.", "too-few-secrets"),
        (saved(pdf_of([]).write)[:200], "unread-files"),
    ],
)
def test_a_test_that_could_not_fail_cannot_tell(company, tmp_path, content, reason):
    (tmp_path / "a.txt").write_bytes(content)
    found = ask(company.model, tmp_path)
    assert (found.answer, found.reason) in (("cannot-tell", reason), ("cannot-tell", "damaged"))
    assert found.model is None if reason != "too-few-secrets" else not found.model.enough


def test_a_model_that_predicts_nothing_cannot_be_cleared(company):
    assert ask(company.start, company.folders[1], look_alikes=15).reason == "damaged"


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
