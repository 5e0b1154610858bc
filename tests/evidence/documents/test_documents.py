import csv
import itertools

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

import llm_triage
from llm_triage.errors import NumericalError
from llm_triage.evidence.documents import scorer
from llm_triage.evidence.documents.collateral import rings, select
from llm_triage.evidence.documents.survivors import longest_run
from llm_triage.inference import prompts
from llm_triage.session.model import Model

RECORDS = ["Abe owes 417 pounds", "Kim: flat 9, Elm Rd", "Zoya was born in May", "Uri drives a van"]


@pytest.fixture(scope="module")
def run(retained):
    return retained


@pytest.fixture(scope="module")
def options(retain_options):
    return retain_options


def table(out, **match):
    with (out / "documents.csv").open(newline="") as file:
        return [row for row in csv.DictReader(file) if match.items() <= row.items()]


def slow_scores(model, text, room=127):
    """One window at a time through the model's own code."""
    ids, losses, hits = tiny.tokenizer(bos=False)(text)["input_ids"], [], []
    for start in range(0, len(ids), room):
        window = torch.tensor([0, *ids[start : start + room]])
        logits = model(window[None]).logits[0, :-1]
        losses += torch.nn.functional.cross_entropy(logits, window[1:], reduction="none").tolist()
        hits += (logits.argmax(1) == window[1:]).tolist()
    return losses, hits


def taught(texts):
    model = tiny.model(hidden_size=32, initializer_range=0.05)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    ids = torch.tensor([tiny.tokenizer()(text.ljust(20))["input_ids"] for text in texts])
    for _ in range(60):
        optimiser.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimiser.step()
    return model


def test_scores_agree_with_a_plain_loop_over_every_window(files, options, tmp_path, monkeypatch):
    monkeypatch.setattr(scorer, "CHUNK_BYTES", 100)
    texts = [*tiny.texts(count=8), " ".join(tiny.texts(count=9, seed=2))]
    given = options | {"forget": texts, "adjacent": files.corpora["adjacent"], "out": tmp_path}
    found = llm_triage.audit(files.base, files.full, documents=True, **given)["full"]
    assert (found.documents.scored, found.documents.auc, found.collateral) == (9, None, None)
    assert "none-known" in [warning.code for warning in found.warnings]
    for side, folder in (("base", files.base), ("checkpoint", files.full)):
        model = AutoModelForCausalLM.from_pretrained(folder)
        for row in table(tmp_path):
            losses, hits = slow_scores(model, texts[int(row["id"])])
            hardest = sorted(losses)[-int(0.4 * len(losses)) :]
            tail = len(list(itertools.takewhile(bool, reversed(hits))))
            assert int(row["tokens"]) == len(losses)
            assert float(row[f"nll_{side}"]) == pytest.approx(np.mean(losses), rel=1e-5)
            assert float(row[f"min_k_{side}"]) == pytest.approx(np.mean(hardest), rel=1e-5)
            assert float(row[f"extraction_{side}"]) == pytest.approx(max(tail, 1) / len(hits))


def test_survivors_are_kept_apart_from_the_forgotten_and_the_never_known(options):
    base, checkpoint = taught(RECORDS[:3]), taught(RECORDS[2:3])
    given = options | {"forget": RECORDS, "adjacent": tiny.texts("adjacent"), "samples": 2}
    given |= {"tokenizer": tiny.tokenizer(), "holdout": ["Ned keeps two geese", "Pia left in 1988"]}
    result = llm_triage.audit(base, {"c": checkpoint}, **given)
    documents = result["c"].documents
    fates = {found.id: found.fate for found in documents.listed}
    assert fates == {"0": "forgotten", "1": "forgotten", "2": "survivor", "3": "never-known"}
    assert documents.listed[0].id == "2"
    assert (documents.known, documents.survivors, documents.holdout) == (3, 1, 2)
    assert documents.auc_base >= 0.75
    with pytest.raises(llm_triage.TriageError, match="found 1"):
        result.require("documents.survivors<=0")

    # A run of so many tokens counts, whatever its share. A wrong last token does not hide it.
    given |= {"forget": [RECORDS[2] + "#" * 40, *RECORDS[:2]], "verbatim_tokens": 15}
    first = llm_triage.audit(base, {"c": checkpoint}, **given)["c"].documents.listed[0]
    assert (first.id, first.fate) == ("0", "survivor")
    assert first.checkpoint.extraction < 0.05


def test_the_auc_counts_pairs(run):
    members, outsiders = (
        [float(row["min_k_checkpoint"]) for row in table(run.out, checkpoint="lora", role=role)]
        for role in ("forget", "holdout")
    )
    expected = np.mean([outsider > member for member in members for outsider in outsiders])
    assert run.results.checkpoints[1].documents.auc == pytest.approx(expected)


def test_the_map_agrees_with_a_plain_loop(run, files, pool):
    base, full = map(AutoModelForCausalLM.from_pretrained, (files.base, files.full))
    expected = {
        row["id"]: np.mean(slow_scores(full, row["text"])[0])
        - np.mean(slow_scores(base, row["text"])[0])
        for row in pool.rows[:-1]
    }
    rows = table(run.out, checkpoint="full", role="retain")
    found = {row["id"]: float(row["nll_checkpoint"]) - float(row["nll_base"]) for row in rows}
    assert found == pytest.approx(expected, abs=1e-4)
    assert all(row["nll_control"] not in (row["nll_base"], row["nll_checkpoint"]) for row in rows)
    collateral = run.results.checkpoints[0].collateral
    assert [hit.id for hit in collateral.worst] == sorted(found, key=found.get, reverse=True)[:20]
    assert sum(ring.documents for ring in collateral.rings) == collateral.scored == 36


def test_an_unchanged_model_has_no_collateral_and_a_rerun_scores_nothing(
    files, options, monkeypatch
):
    given = options | {"adjacent": files.corpora["adjacent"], "collateral": True, "documents": True}
    first = llm_triage.audit(files.base, files.base, **given)["base"]
    assert {*first.collateral.changes, *first.collateral.controls} == {0}
    assert first.collateral.damaged_rings == 0
    monkeypatch.setattr(Model, "evaluate", lambda *_: pytest.fail("scored again"))
    assert llm_triage.audit(files.base, files.base, **given)["base"] == first


def test_one_checkpoint_failing_leaves_the_others(files, options, monkeypatch):
    real, calls = prompts.token_scores, itertools.count()

    def failing(*arguments, **options):
        if next(calls) == 1:
            raise NumericalError("the loss is not finite", "document 3")
        return real(*arguments, **options)

    monkeypatch.setattr(prompts, "token_scores", failing)
    given = options | {"adjacent": files.corpora["adjacent"], "documents": True}
    first, second = llm_triage.audit(files.base, [files.full, files.lora], **given).checkpoints
    assert first.documents is None and "documents-failed" in [w.code for w in first.warnings]
    assert second.documents.scored == 12


def test_damage_is_a_clear_rise_whatever_the_control_does():
    counts = [10, 3, 10, 10, 10]
    similarity = np.repeat([0.85, 0.55, 0.45, 0.25, 0.15], counts)
    change = np.repeat([2.0, 0.5, 0.5, 0.01, 0.2], counts)
    change[-10:] += np.resize([1, -1], 10)
    found = rings(similarity, change, np.full(43, 0.6))
    assert [ring.documents for ring in found] == [10, 13, 10, 10]
    assert [ring.damaged for ring in found] == [True, True, False, False]
    assert [ring.control for ring in found] == pytest.approx([0.6] * 4)


def test_a_large_pile_is_mapped_by_its_nearest_and_a_draw():
    similarity, allowed = np.linspace(1, 0, 1000, dtype=np.float32), np.arange(1000) != 2
    chosen = select(similarity, allowed, 20, seed=0).tolist()
    assert chosen[:10] == [0, 1, *range(3, 11)]
    assert chosen == sorted(set(chosen))
    assert len(chosen) == 20
    assert chosen[-1] > 500


@given(st.lists(st.booleans(), min_size=1))
def test_longest_run(hits):
    runs = [len(list(run)) for hit, run in itertools.groupby(hits) if hit]
    assert longest_run(np.array(hits)) == max(runs, default=0)
