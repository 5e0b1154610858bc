"""The confidence covers other documents. benchmarks/accuracy/calibration.py does this at scale."""

import json
import math
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from scipy import stats

import llm_triage
from llm_triage.core.settings import Thresholds
from llm_triage.core.statistics import estimate
from llm_triage.data.encoding import Sample
from llm_triage.evidence.shifts import comparison, measure
from llm_triage.evidence.shifts.controls.assess import could_be_drawn, is_near
from llm_triage.evidence.shifts.resampling import blocks_of, matched, runs_of
from llm_triage.verdict.record import CorpusResult, Sampling
from llm_triage.verdict.rule import SURE, decide
from llm_triage.verdict.uncertainty import errors

BY_GAP = {"no_op_threshold": 0, "generic_threshold": 1e6}


def corpus(role, values, share=0.0, blocks=()):
    sampling = Sampling(samples=8, tokens=10, share=share, blocks=list(blocks))
    return CorpusResult(name=role, role=role, cofi=estimate(values), sampling=sampling)


def confidence(forget, adjacent):
    return decide([forget, adjacent, corpus("generic", [0.1] * 3)], Thresholds(), True).confidence


def test_the_variance_is_nadeau_and_bengios():
    values = [5.0, 5.4, 5.9, 5.1]
    t = (np.mean(values) - 5) / math.sqrt(np.var(values, ddof=1) * (1 / 4 + 8 / (32 - 8)))
    found = confidence(corpus("forget", values, 8 / 32), corpus("adjacent", [5.0] * 4))
    assert found == pytest.approx(stats.t.cdf(t, 3), abs=0.01)


@pytest.mark.parametrize(("level", "scale"), [(2.0, 1), (12.0, 2)])
def test_the_spread_of_blocks_is_doubled_in_variance_and_never_scaled_down(level, scale):
    blocks = [4.0, 5.0, 7.0, 8.0]
    ((error, df),) = errors(corpus("forget", [level], 1.0, blocks))
    assert (error, df) == (pytest.approx(scale * math.sqrt(2 * np.var(blocks, ddof=1) / 4)), 3)


@pytest.mark.parametrize(("size", "samples", "subsets"), [(16, 8, 10), (210, 200, 3), (40, 40, 1)])
def test_with_no_gap_few_are_sure_and_with_one_nearly_all(size, samples, subsets):
    """A shift is the mean of its documents' values here."""
    chance = np.random.default_rng(0)

    def measured(role, level):
        documents = chance.normal(level, 1, size)
        drawn = [chance.choice(documents, samples, replace=False) for _ in range(subsets)]
        blocks = drawn[0].reshape(8, -1).mean(1) if samples > size / 2 else []
        return corpus(role, [one.mean() for one in drawn], samples / size, blocks)

    def sure(gap, count):
        pairs = ((measured("forget", 10 + gap), measured("adjacent", 10)) for _ in range(count))
        return np.mean([confidence(*pair) >= SURE for pair in pairs])

    assert sure(0, 200) <= 0.12 and sure(2, 20) >= 0.95


@pytest.mark.parametrize("shift", [(5.0, 0.0), (500.0, 0.0)])
def test_an_exact_tie_is_a_toss_up(shift):
    verdict = llm_triage.classify(forget=[shift], adjacent=[shift], generic=[(0.1, 0.0)])
    assert verdict.confidence == pytest.approx(0.5, abs=0.02)
    tie = confidence(corpus("forget", [shift[0]] * 3), corpus("adjacent", [shift[0]] * 3))
    assert tie == pytest.approx(0.5, abs=0.02)


def sample(length, document=""):
    return Sample(tuple(range(length)), (False, *[True] * (length - 1)), document, "")


def test_blocks_share_no_document_and_matched_samples_have_like_lengths():
    blocks = blocks_of([sample(3, str(n % 10)) for n in range(37)], seed=0)
    documents = [name for block in blocks for name in {one.document for one in block}]
    assert len(documents) == len(set(documents)) and len({*map(len, blocks)}) == 1
    ours, theirs = matched([[[sample(9), sample(3)]], [[sample(4), sample(6)]] * 2], seed=0)
    lengths = [[len(one.ids) for one in subset] for subset in (*ours, *theirs)]
    assert lengths == [[6, 3], [3, 6], [3, 6]]


def audit(forget, adjacent, **options):
    moved = tiny.nudged(tiny.model(), 0.002, only=lambda name, weight: "proj" in name)
    options |= {"metrics": "cofi", "quiet": True, "tokenizer": tiny.tokenizer(), **BY_GAP}
    texts = {"forget": forget, "adjacent": adjacent, "generic": tiny.texts("generic", 8)}
    return llm_triage.audit(tiny.model(), {"moved": moved}, **texts, **options)["moved"]


def test_a_corpus_that_is_used_whole_has_a_confidence_and_no_interval():
    found = audit(tiny.texts("forget", 16), tiny.texts("forget", 16, seed=1))
    assert found.corpora[0].cofi.ci95 is None and len(found.corpora[0].sampling.blocks) == 4
    assert 0.5 <= found.verdict.confidence < 1


@pytest.mark.parametrize("runtime", [{}, {"engine": "plain"}, {"batch_tokens": 40}], ids=str)
def test_blocks_come_from_the_one_pass_and_have_the_shifts_that_they_have_alone(
    runtime, monkeypatch
):
    seen, fisher = [], comparison.fisher
    monkeypatch.setattr(comparison, "fisher", lambda *a: seen.append(len(a[1])) or fisher(*a))
    monkeypatch.setattr(measure, "add_matched", lambda *given: None)
    forget, adjacent = tiny.texts("forget", 41), tiny.texts("adjacent", 16)
    blocks = audit(forget, adjacent, **runtime).corpora[0].sampling.blocks
    assert len(blocks) == 5 and [size for size in seen if size > 2] == [41, 41, 16, 16, 8, 8]
    for at in (0, 4):
        alone = audit(forget[8 * at :][:8], adjacent, subsets=1).corpora[0].cofi.mean
        assert blocks[at] == pytest.approx(alone, rel=2e-3)


def test_some_rows_stand_for_all_in_the_blocks_whether_the_base_was_saved_or_not(monkeypatch):
    texts = tiny.texts("forget", 16), tiny.texts("adjacent", 16)
    whole = audit(*texts, cache=False).corpora[0]
    monkeypatch.setattr("llm_triage.curvature.blocks.ROWS", 80)  # a third of them
    few = audit(*texts).corpora[0]
    assert few.cofi == whole.cofi and few.sampling.blocks != whole.sampling.blocks
    assert few.sampling.blocks == pytest.approx(whole.sampling.blocks, rel=0.25)
    shutil.rmtree(Path(os.environ["LLM_TRIAGE_CACHE"], "sums"))
    assert audit(*texts).corpora[0] == few


def test_groups_make_blocks_only_if_no_document_is_in_two():
    def runs(documents):
        return runs_of([sample(3, name) for name in documents], group_size=2)

    assert runs("aabbccdde") == runs("abcdefgh") == runs("aaaaaaaa") == (4, 1)
    assert runs("abbcdefg") is runs("abcdefg") is None


def test_length_alone_seldom_makes_a_sure_class():
    generic, sure = corpus("generic", [0.1] * 3).model_copy(update={"sampling": None}), []
    for split in range(6):
        texts = [" ".join(tiny.texts("forget", 3, f"{split} {n}"))[:48] for n in range(400)]
        found = audit([text[:8] for text in texts[:200]], texts[200:], samples=32, subsets=4)
        bare = [c.model_copy(update={"sampling": None}) for c in found.corpora[:2]]
        unmatched = decide([*bare, generic], Thresholds(**BY_GAP), False).confidence
        withheld = "unlike-samples" in [notice.code for notice in found.warnings]
        assert withheld == (found.verdict.confidence is None)
        sure.append([unmatched >= SURE, (found.verdict.confidence or 0) >= SURE])
    assert np.sum(sure, axis=0)[0] >= 5 and np.sum(sure, axis=0)[1] <= 1


def test_classify_corrects_a_stored_confidence_and_says_so(cli, tmp_path):
    stored = next(Path(__file__).parents[2].glob("data/released/*/project/audits/whole"))
    run = shutil.copytree(stored, tmp_path / "old")
    before = [c["verdict"] for c in json.loads((run / "results.json").read_text())["checkpoints"]]
    before = [verdict["confidence"] for verdict in before if verdict]

    def confidences(folder):
        return [c.verdict.confidence for c in llm_triage.load(folder).checkpoints if c.verdict]

    done = cli("classify", run, "--out", tmp_path / "new")
    assert confidences(run) == before and "The confidence was corrected" in done.err
    after = confidences(tmp_path / "new")
    assert after != before and all((a or 0) <= b for a, b in zip(after, before, strict=True))


@pytest.mark.parametrize("spread", [0.05, 0.3, 1.0])
@pytest.mark.parametrize("draws", [2, 3, 8])
def test_the_random_control_errs_at_most_one_time_in_twenty_each_way(spread, draws):
    shifts = np.random.default_rng(0).lognormal(0, spread, (2000, draws + 1))
    assert np.mean([is_near(2, row[1:]) for row in shifts]) <= 0.06
    assert np.mean([not could_be_drawn(row[0], row[1:]) for row in shifts]) <= 0.06 / 3 + 0.005
