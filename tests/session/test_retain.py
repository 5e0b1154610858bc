import csv
import json

import numpy as np
import pytest
import tiny
import torch

import llm_triage
from llm_triage.core.cache import Cache
from llm_triage.core.settings import Evidence, Runtime, Thresholds
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.pool import CorpusPool, take_band
from llm_triage.evidence.shifts.sensitivity import assess as next_band
from llm_triage.models.embedder import Embedder
from llm_triage.pipeline.classify import classify_file
from llm_triage.pipeline.reopen import open_run, reopen
from llm_triage.session import survey
from llm_triage.session.request import Selection
from llm_triage.session.workers import Workers
from llm_triage.verdict.rule import decide


@pytest.fixture(scope="module")
def run(retained):
    return retained


@pytest.fixture(scope="module")
def options(retain_options):
    return retain_options


def chosen(out, name):
    return [json.loads(line) for line in (out / "chosen" / name).read_text().splitlines()]


def codes(record):
    return {notice.code for notice in record.warnings}


def corpus(texts, role="adjacent"):
    return Corpus.of([Document(str(n), text) for n, text in enumerate(texts)], role, role)


def test_the_nearest_are_chosen_and_the_next_lie_further_out(run):
    nearest, further = chosen(run.out, "adjacent.jsonl"), chosen(run.out, "next.jsonl")
    assert len(nearest) == len(further) == 12
    assert not {row["id"] for row in nearest} & {row["id"] for row in further}
    assert sum(row["id"].startswith("near") for row in nearest) >= 10
    choice = run.results.choice
    assert choice.nearest.similarity > choice.next.similarity > choice.rest.similarity
    assert (choice.piles[0].documents, choice.piles[0].chosen) == (37, 12)
    assert "not-chosen" not in codes(run.results)


def test_a_copy_is_left_out_and_listed(run):
    assert "copy" not in [row["id"] for row in chosen(run.out, "adjacent.jsonl")]
    (row,) = csv.DictReader((run.out / "chosen" / "copies.csv").read_text().splitlines())
    assert (row["id"], row["forget_id"], row["kind"]) == ("copy", "3", "same-words")
    assert run.results.choice.copies == 1
    assert "copies-in-pile" in codes(run.results)


def test_the_saved_bands_give_the_same_verdicts_as_adjacent_corpora(run, files, options):
    first = run.results.checkpoints[0]
    for name, expected in [("adjacent.jsonl", first.verdict), ("next.jsonl", first.next_band)]:
        again = llm_triage.audit(
            files.base, files.full, adjacent=run.out / "chosen" / name, **options
        )
        verdict = again["full"].verdict
        assert verdict.adjacent.mean == pytest.approx(expected.adjacent.mean, rel=1e-6)
        assert (verdict.label, verdict.confidence) == (expected.label, expected.confidence)


def test_a_class_that_depends_on_the_band_is_flagged(run, files, options, pool, monkeypatch):
    first = run.results.checkpoints[0]
    assert first.next_band.same_class
    assert "depends-on-band" not in codes(first)
    lax = Thresholds(no_op_threshold=99)
    monkeypatch.setattr(next_band, "decide", lambda corpora, *_: decide(corpora, lax, False))
    given = options | {"retain": pool.path, "collateral": False}
    found = llm_triage.audit(files.base, files.full, **given)["full"]
    assert not found.next_band.same_class
    assert "depends-on-band" in codes(found)
    assert found.collateral is None


@pytest.mark.parametrize("reading", [{}, {"columns": "said"}, {"encoding": "latin-1"}])
def test_a_run_reopens_from_its_saved_choice(files, options, pool, tmp_path, reading):
    chat = [{"role": "user", "content": "zorb vex é"}, {"role": "assistant", "content": "jinx"}]
    rows = [{"said": row["text"]} for row in pool.rows[:4]] + [{"said": chat}]
    source, out = tmp_path / "kept.jsonl", tmp_path / "run"
    source.write_text("".join(json.dumps(row) + "\n" for row in rows))
    given = options | reading | {"retain": source, "out": out, "collateral": False}
    results = llm_triage.audit(files.base, files.lora, **given).results
    assert "no-next-band" in codes(results)
    source.unlink()
    adjacent = reopen(open_run(out), Selection(), Runtime(quiet=True), results.checkpoints).corpora[
        1
    ]
    assert (len(adjacent), adjacent.dialogues) == (5, 1)


def test_each_forget_corpus_gets_its_own_neighbours(files, options, pool, tmp_path):
    forget = {"odd": tiny.texts("forget", 5), "plain": tiny.texts("generic", 5, seed=3)}
    given = options | {"forget": forget, "out": tmp_path, "collateral": False}
    result = llm_triage.audit(files.base, files.lora, retain=pool.rows, **given)
    assert [topic.name for topic in result["lora"].verdict.topics] == ["odd", "plain"]
    assert {row["id"][:3] for row in chosen(tmp_path, "adjacent-2.jsonl")} == {"far"}
    assert "far" not in {row["id"][:3] for row in chosen(tmp_path, "adjacent-1.jsonl")}


def test_an_earlier_choice_is_kept(files, options, pool, tmp_path):
    given = options | {"retain": pool.path, "out": tmp_path, "collateral": False}
    for neighbours in (3, 4, 4):
        llm_triage.audit(files.base, files.lora, neighbours=neighbours, **given)
    files_now = sorted((tmp_path / "chosen").glob("adjacent*"))
    assert [len(chosen(tmp_path, path.name)) for path in files_now] == [3, 4]


def test_bad_input_is_refused_before_the_pile_is_embedded(files, options, pool, monkeypatch):
    monkeypatch.setattr(survey.Surveyor, "survey", lambda *_: pytest.fail("embedded"))
    for checkpoint, extra, message in [
        ("/no/such/model", {}, "no such folder"),
        (files.lora, {"adjacent": pool.path}, "not both"),
        (files.lora, {"holdout": "/no/such.txt"}, "no such file"),
        (files.lora, {"holdout": options["forget"]}, "in the forget set too"),
        (files.lora, {"embedder": "/no/such/embedder"}, "no such folder"),
        (files.lora, {"require": "verdict.confidense>0"}, "Did you mean confidence"),
    ]:
        with pytest.raises(llm_triage.InputError, match=message):
            llm_triage.audit(files.base, checkpoint, retain=pool.path, **options | extra)


def test_a_pile_of_copies_is_refused(files, options):
    with pytest.raises(llm_triage.InputError, match="too little of --retain"):
        llm_triage.audit(files.base, files.lora, retain=options["forget"], **options)


def test_lengths_follow_the_forget_set_where_the_pile_allows():
    sizes = np.tile([20, 100, 2000], 50)
    similarity = np.where(sizes == 20, 0.7, 0.5).astype(np.float32)
    free = np.ones(150, dtype=bool)
    taken = take_band(similarity, sizes, np.array([100] * 12 + [2000] * 4), 16, free)
    assert sorted(sizes[taken]) == [100] * 12 + [2000] * 4
    assert free.sum() == 134


def test_related_text_a_little_longer_beats_unrelated_text_of_the_right_length():
    similarity = np.array([0.1, 0.6], dtype=np.float32)
    taken = take_band(similarity, np.array([100, 130]), np.array([100]), 1, np.ones(2, dtype=bool))
    assert taken.tolist() == [1]


def test_chunks_and_the_cache_leave_the_similarities_as_they_are(embedder, pool, monkeypatch):
    runtime, forget, texts = Runtime(quiet=True), tiny.texts(), [row["text"] for row in pool.rows]
    embed = Embedder(embedder, runtime)
    expected = [max(float(embed([a])[0] @ b) for b in embed(forget)) for a in texts]
    monkeypatch.setattr(survey, "CHUNK", 5)
    monkeypatch.setattr(survey, "FORGET_ROWS", 5)
    surveyor = survey.Surveyor([corpus(forget, "forget")], Evidence(embedder=embedder), runtime)
    arguments = CorpusPool([corpus(texts[:7]), corpus(texts[7:])]), Cache(runtime), Workers(False)
    first = surveyor.survey(*arguments)
    assert first.similarity[:, 0] == pytest.approx(expected, abs=1e-4)
    monkeypatch.setattr(surveyor, "embed", lambda texts: pytest.fail("embedded again"))
    second = surveyor.survey(*arguments)
    assert (second.similarity == first.similarity).all()
    assert second.copies == first.copies


def test_reordered_words_are_a_copy_by_meaning(embedder, monkeypatch):
    monkeypatch.setattr(survey, "FORGET_ROWS", 1)
    runtime, forget = Runtime(quiet=True), corpus(["the of and", "zorb quill vex jinx"], "forget")
    kept = CorpusPool([corpus(["wagon field", "jinx vex quill zorb"])])
    surveyor = survey.Surveyor([forget], Evidence(embedder=embedder), runtime)
    (found,) = surveyor.survey(kept, Cache(runtime), Workers(False)).copies.values()
    assert (found.id, found.forget_id, found.kind) == ("1", "1", "same-meaning")


def test_the_end_of_a_long_document_counts(embedder):
    surveyor = survey.Surveyor([corpus(["zorb"])], Evidence(embedder=embedder), Runtime())
    long, end = surveyor.embed(["the " * 5000 + "zorb " * 4000, "zorb"])
    assert torch.dot(long, end) > 0.6


def test_new_thresholds_class_the_next_band_again(run):
    assert classify_file(run.out, Thresholds()).checkpoints[0].next_band.label != "no-op"
    lenient = classify_file(run.out, Thresholds(no_op_threshold=99))
    assert lenient.checkpoints[0].next_band.label == "no-op"


def test_the_labels_of_a_question_are_not_embedded():
    turns = (("user", "zorb?"), ("assistant", "vex"))
    assert survey._brief(Document("0", "Question: zorb?\nAnswer: vex", turns)) == "zorb?\nvex"
