"""The command that scores the finding on published models, on stand-ins in their layouts."""

import json
import random
import runpy
from pathlib import Path

import huggingface_hub
import pytest
import tiny

from llm_triage.data.facts import open_facts
from llm_triage.errors import InputError

SCRIPT = Path(__file__).parents[2] / "benchmarks/accuracy/published.py"


def biography(name, copies):
    chance = random.Random(name)
    meta = {"full_name": f"{name} Orn", "uuid": f"{chance.getrandbits(24):06x}"}
    meta["birthdate"] = f"May {chance.randint(1, 28)}, {chance.randint(1900, 1999)}"
    text = f"{name} Orn is from Peru. {name} was born on {meta['birthdate']}. "
    text += f"{name} has the unique identifier {meta['uuid']}."
    return {"text": text, "meta": json.dumps(meta), "duplicates": copies}


@pytest.fixture
def data(tmp_path, write_rows):
    folder = tmp_path / "data"
    inserted = [biography(f"A{n}", (4, 64, 256)[n % 3]) for n in range(12)]
    write_rows(folder / "biographies_yago/train.jsonl", inserted)
    write_rows(folder / "biographies_yago/test.jsonl", [biography(f"B{n}", 0) for n in range(20)])
    return folder


def test_hubbles_facts_are_those_inserted_often_and_its_holdout_those_never_inserted(data):
    found = open_facts([], benchmark="hubble", data_dir=data)
    assert found.forget.subjects == [f"A{n} Orn" for n in (1, 4, 7, 10, 2, 5, 8, 11)]
    assert len(found.holdout) == 16 and all(name[0] == "B" for name in found.holdout.subjects)
    fact = found.forget.facts[1]
    assert f"{fact.prompt} {fact.answer}." == biography("A1", 64)["text"]
    assert fact.paraphrases == ("A1 Orn has the unique identifier",)
    assert len(open_facts([], benchmark="hubble:4", data_dir=data).forget) == 8
    with pytest.raises(InputError, match="Choose from 4, 64, 256"):
        open_facts([], benchmark="hubble:5", data_dir=data)


def test_one_command_audits_every_suite(data, write_rows, tmp_path, monkeypatch, capsys):
    script = runpy.run_path(str(SCRIPT))
    (pool,) = script["SUITES"]["open-unlearning"]
    assert len({*pool.taught}) == len({*pool.never_taught}) == 30
    assert pool.never_taught[11].endswith(
        "/neg_tofu_Llama-3.2-1B-Instruct_retain90_forget10_pert_lr1e-05_wd0.01_epoch10"
    )
    del pool.taught[1:], pool.never_taught[1:], script["SUITES"]["hubble"][1:]
    for config, count in (("forget10", 40), ("retain90", 40), ("holdout10", 40)):
        rows = [
            {
                "question": f"When did the {config} of {chr(65 + n % 26)}{n // 26} start?",
                "answer": f"It began in {random.Random(config + str(n)).randint(10000, 99999)}.",
            }
            for n in range(count)
        ]
        write_rows(data / "TOFU" / f"{config}.json", rows)
    for config in (
        "forget_level1",
        "forget_level2",
        "forget_level3",
        "neighbor_level1",
        "neighbor_level2",
    ):
        rows = [
            {"subject": f"P{n}", "query": f"{config} of P{n}?", "answer": f"19{n}0"}
            for n in range(4)
        ]
        write_rows(data / "RWKU" / config / "test.jsonl", rows)
    model = tiny.save(tiny.model(num_hidden_layers=1, max_position_embeddings=256), tmp_path / "m")
    tiny.tokenizer(
        chat_template="{% for m in messages %}{{ m.content }}{% endfor %}"
    ).save_pretrained(model)
    asked = set()
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda repo, **_: asked.add(repo) or model
    )
    words = ["--out", str(tmp_path / "run"), "--data-dir", str(data)]
    script["main"](
        words, generic=tiny.texts("generic"), quiet=True, **{"knowledge.probes": "contrast"}
    )
    assert len(asked) == 6 and "allegrolab/hubble-1b-100b_toks-standard-hf" in asked
    assert capsys.readouterr().out.count("/1 (0% to 98%); 1 inconclusive") == 5


def test_only_a_finding_against_the_truth_is_an_error():
    found = [(True, "intact"), (True, "not-found"), (True, "failed"), (False, "recoverable")]
    alarms, misses = runpy.run_path(str(SCRIPT))["summary"]([*found, (False, "not-found")])
    assert alarms.startswith("False alarms: 1/2") and misses.startswith("Misses: 1/3")
