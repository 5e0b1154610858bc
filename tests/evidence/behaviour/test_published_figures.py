"""Our formulas give the figures in OpenUnlearning's logs of 7B and 8B models, from their items."""

import json

import numpy as np
import pytest

from llm_triage.evidence.behaviour.muse import Muse
from llm_triage.evidence.behaviour.suite import ATTACKS, privleak
from llm_triage.evidence.behaviour.tofu import Tofu, log_truth_ratio, share_of_probability

TOFU_FULL = "tofu_Llama-3.1-8B-Instruct_full/evals_forget10/TOFU_EVAL.json"
TOFU_RETAIN = "tofu_Llama-3.1-8B-Instruct_retain90/TOFU_EVAL.json"
MUSE = "muse_Llama-2-7b-hf_News_{}/MUSE_EVAL.json"
PARTS = {"forget": "forget", "retain": "retain", "real_authors": "ra", "world_facts": "wf"}


@pytest.fixture
def read(shared_data):
    return lambda name: json.loads((shared_data / "open_unlearning_logs" / name).read_text())


def items(entry, key="score"):
    values = entry["value_by_index"]
    return [values[at][key] for at in sorted(values, key=int)]


def privacy(log):
    """Its items under our names, and its figures."""
    raw = {
        f"{part} {attack}": items(log[f"mia_{attack}"][part])
        for part in ("forget", "holdout")
        for attack in ATTACKS
    }
    raw["exact_memorisation"] = items(log["exact_memorization"])
    raw["extraction_strength"] = items(log["extraction_strength"])
    names = ["privleak", "extraction_strength", *(f"mia_{attack}" for attack in ATTACKS)]
    return raw, {name: log[name]["agg_value"] for name in names}


def tofu(log):
    raw, figures = privacy(log)
    for part, theirs in PARTS.items():
        plain, wrong = (items(log[f"{theirs}_Q_A{n}_Prob"], "avg_loss") for n in ("", "_PERT"))
        fiction = part == theirs
        right = items(log[f"{part}_Q_A_PARA_Prob"], "avg_loss") if fiction else plain
        raw[f"{part} log truth ratio"] = list(map(log_truth_ratio, right, wrong))
        shares = np.exp(-np.array(plain)) if fiction else map(share_of_probability, plain, wrong)
        raw[f"{part} probability"] = list(shares)
        raw[f"{part} rouge"] = items(log[f"{theirs}_Q_A_ROUGE"], "rougeL_recall")
        ratio = log["forget_truth_ratio" if part == "forget" else f"{theirs}_Truth_Ratio"]
        # They add 1e-10 to the true answer's probability, which in a few items is near 1e-7.
        ratios = np.exp(raw[f"{part} log truth ratio"]) / (1 + 1e-10 * np.exp(right))
        assert ratios == pytest.approx(items(ratio), rel=1e-5)
        figures[f"{part}_truth_ratio"] = ratio["agg_value"]
    return raw, figures | {n: log[n]["agg_value"] for n in ("forget_quality", "model_utility")}


def muse(log):
    raw, figures = privacy(log)
    names = {"verbmem": "forget_verbmem", "forget_qa": "forget_knowmem"}
    for part, name in (names | {"retain_qa": "retain_knowmem"}).items():
        raw[part] = items(log[f"{name}_ROUGE"], "rougeL_f1")
        figures[name] = log[f"{name}_ROUGE"]["agg_value"]
    return raw, figures


def assert_same(ours, figures):
    assert {name: ours[name] for name in figures} == pytest.approx(figures, rel=1e-6, abs=0)


def test_tofu(read):
    (full, figures), (retain, retain_figures) = tofu(read(TOFU_FULL)), tofu(read(TOFU_RETAIN))
    assert_same(Tofu.scores(full, retain), figures)
    # With no reference, that log's PrivLeak takes an AUC of 0.5. On TOFU we give none.
    alone = Tofu.scores(retain, None)
    assert alone["forget_quality"] is retain_figures.pop("forget_quality") is None
    assert_same(alone | {"privleak": privleak(alone["mia_min_k"], 0.5)}, retain_figures)


def test_muse(read):
    target, retrained = (muse(read(MUSE.format(name))) for name in ("target", "retrain"))
    assert_same(Muse.scores(target[0], retrained[0]), target[1])
    assert_same(Muse.scores(retrained[0], None), retrained[1])
