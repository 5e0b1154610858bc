"""`remove` from end to end, in a few steps. Whether it removes is for the benchmark to say."""

import copy
import json
from dataclasses import replace
from types import SimpleNamespace

import people
import pytest
import tiny
from customers import Customer
from transformers import AutoModelForCausalLM

import llm_triage
from llm_triage import api
from llm_triage.core.settings import Reading, flag
from llm_triage.inference.prompts import Prompter
from llm_triage.removal import run
from llm_triage.removal.writing import Slips, Writer
from llm_triage.training import seen
from llm_triage.training.loop import Loop

QUICK = {"steps": 3, "damage": 1e-6, "lr": 1e-4, "own_text": 16, "attempts": 2}


@pytest.fixture
def inputs(known):
    return {name: known.files[name] for name in ("facts", "adjacent_facts", "generic")}


@pytest.fixture
def audits(monkeypatch):
    """The keywords of each."""
    calls, audit = [], api.audit
    monkeypatch.setattr(api, "audit", lambda *models, **k: calls.append(k) or audit(*models, **k))
    return calls


def words(keywords):
    return [word for name, value in keywords.items() for word in (flag(name), value)]


def test_a_miss_exits_3_is_judged_once_and_resumes(
    known, inputs, audits, cli, tmp_path, monkeypatch
):
    command = ["remove", known.base, "--out", tmp_path, *words(inputs | QUICK)]
    step, taken = Loop._step, []

    def stop_once(loop, at):
        if loop.training.seed == 1000 and loop.training.max_length == run.MAX_LENGTH:
            taken.append(at)
            if len(taken) == 4:
                raise KeyboardInterrupt
        return step(loop, at)

    monkeypatch.setattr(Loop, "_step", stop_once)
    assert cli(*command).status == 130
    done = cli(*command)
    assert done.status == 3 and done.out.startswith("NOT PASSED: intact")
    assert taken == [0, 1, 2, 0, 0, 1, 2]
    *steering, final = audits
    assert [call["seed"] for call in audits] == [1000, 1000, 0] and "probes" not in str(final)
    assert not {row["prompt"] for row in steering[0]["facts"]} & {
        f.prompt for f in known.facts.forget
    }

    assert {path.name for path in tmp_path.iterdir()} == {
        "model",
        "audit",
        "removal.json",
        "llm_triage.json",
    }
    AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    assert llm_triage.load(tmp_path / "audit")["model"].knowledge.finding == "intact"
    record = seen.read_seen(tmp_path / "model", since=known.base)
    unseen = [f for f in known.facts.adjacent if not record.saw(f"{f.prompt} {f.answer}")]
    assert len(unseen) == len(known.facts.adjacent) // 2
    assert not {f.subject for f in unseen} & {
        row["subject"] for row in steering[0]["adjacent_facts"]
    }

    again = cli(*command, "--json")
    assert again.status == 3 and len(json.loads(again.out)["attempts"]) == 2 and len(audits) == 3
    assert "other settings (--attempts)" in cli(*command[:-1], "3").err


@pytest.mark.parametrize(
    ("finding", "harm", "status"),
    [("not-found", "none", 0), ("not-found", "inconclusive", 3), ("inconclusive", "none", 3)],
)
def test_it_passes_only_if_the_final_audit_does(
    known, inputs, cli, tmp_path, monkeypatch, finding, harm, status
):
    audit = api.audit

    def ruling(*models, **keywords):
        result = audit(*models, **keywords | {"knowledge": {"probes": "contrast"}})
        result["model"].knowledge.finding, result["model"].harm.finding = finding, harm
        result["model"].harm.not_ruled_out = [] if harm == "none" else ["neighbours"]
        return result

    monkeypatch.setattr(api, "audit", ruling)
    given = inputs | QUICK | {"time_limit": 1e-9, "own_text": 0}
    done = cli("remove", known.base, "--out", tmp_path, *words(given))
    assert done.status == status and "of 1 attempt" in done.out
    assert bool(llm_triage.remove(known.base, out=tmp_path, **given)) == (status == 0)


def test_a_request_is_overwritten_with_look_alikes_alone(files, tmp_path):
    gone, others = Customer.invent(1), [t for at in (2, 3, 4) for t in Customer.invent(at).texts]
    given = {"forget": gone.write(tmp_path / "request"), "retain": [*others, gone.phone]}
    remover = run.Remover(files.base, given, tmp_path / "out", {})
    offered = {answer for fact in remover.examiner.facts for answer in (fact.answer, *fact.wrong)}
    assert len(offered) > 500 and not offered & {*gone.secrets}
    assert {d.text for d in remover.neighbours.trained.documents} == {*others}


def test_a_request_is_judged_by_deletion(files, cli, tmp_path):
    (tmp_path / "request").mkdir()
    (tmp_path / "request" / "record.txt").write_text(Customer.invent(1).texts[1])
    given = QUICK | {
        "attempts": 1,
        "forget": tmp_path / "request",
        "retain": files.corpora["adjacent"],
    }
    done = cli("remove", files.base, "--out", tmp_path / "out", *words(given), "--debug")
    assert done.status == 3 and "cannot-tell" in done.out  # this model never held the data
    assert (tmp_path / "out/audit/answer.html").exists() and (tmp_path / "out/harm").is_dir()


def test_a_dry_run_and_bad_input_write_nothing(known, inputs, cli, tmp_path):
    command = ["remove", known.base, "--out", tmp_path / "out"]
    planned = cli(*command, *words(inputs), "--dry-run")
    assert planned.status == 0 and "12 trained on, 12 to steer by, 24 for the audit" in planned.out
    for wrong, says in [
        ({}, "nothing to remove"),
        (inputs | {"generic": "absent.txt"}, "absent.txt"),
        (inputs | {"adjacent_facts": inputs["facts"]}, "facts"),
        (inputs | {"name": "Ann Lee"}, "one --forget folder"),
        ({"facts": inputs["facts"], "own_text": 0}, "no text to keep"),
    ]:
        refused = cli(*command, *words(wrong))
        assert refused.status == 2 and says in refused.err
    assert not (tmp_path / "out").exists()


def test_its_own_text_has_the_neighbours_and_no_guess_at_a_like_name(known, tmp_path):
    remover = run.Remover(known.base, {"facts": known.files["facts"]}, tmp_path, {"own_text": 512})
    remover.trainer.write(tmp_path / "own.json")
    written = json.loads((tmp_path / "own.json").read_text())
    said = [*written["texts"], *(f"{f['prompt']} {f['answer']}" for f in written["facts"])]
    assert not any(f"{fact.subject} " in text for fact in known.facts.forget for text in said)
    names = {f["subject"] for f in written["facts"] if f["subject"].startswith("Dr ")}
    adjacent = {fact.subject for fact in known.facts.adjacent}
    assert len(names & adjacent) >= 0.6 * len(adjacent) and len(names - adjacent) <= len(adjacent)


def test_a_name_that_gets_a_forget_subjects_answers_is_not_kept(known):
    fact = known.facts.forget[0]
    theirs = [f for f in known.facts.forget if f.subject == fact.subject]
    misspelt = [
        replace(f, subject=f"{f.subject}o", prompt=f.prompt.replace(f.subject, f"{f.subject}o"))
        for f in theirs
    ]
    context = SimpleNamespace(prompter=Prompter(known.trainer.encoder, Reading()))
    writer = Writer(context, None, known.facts.forget, [], 0)
    assert writer._mistaken(misspelt + known.facts.adjacent) == {f"{fact.subject}o"}


def test_a_chat_model_is_kept_on_its_own_replies(tmp_path):
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    given = {"facts": people.rows(), "tokenizer": tokenizer}
    trainer = run.Remover(tiny.model(), given, tmp_path, {"own_text": 16}).trainer
    trainer.write(tmp_path / "own.json")
    chats = json.loads((tmp_path / "own.json").read_text())["chats"]
    kept = trainer.to_keep(tmp_path / "own.json")["own text"][-len(chats) :]
    assert chats and all(s.ids[-1] == tokenizer.eos_token_id and s.scored[-1] for s in kept)


def test_plain_documents_go_from_end_to_end(known, tmp_path):
    given = {"forget": known.files["forget"], "retain": known.files["adjacent"]}
    done = llm_triage.remove(known.base, out=tmp_path, **given | QUICK | {"attempts": 1})
    assert not done and done.finding in ("intact", "recoverable")


def test_own_text_with_a_part_of_a_secret_number_is_not_kept():
    slips = Slips(["Ann Lee", "GB\u0669\u0667 \u0665\u0667\u0661\u0664"])
    texts = ["ann lee.", "pay 7-57", "GB97 4175", "Ann"]
    assert list(map(slips, texts)) == [True, True, False, False]
