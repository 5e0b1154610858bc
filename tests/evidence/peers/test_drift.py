import numpy as np
import pandas
import pytest
import tiny
import torch
from peft import PromptTuningConfig, get_peft_model

import llm_triage
from llm_triage.core.settings import Protocol, take
from llm_triage.evidence.peers.drift import compare
from llm_triage.session.request import Request
from llm_triage.session.session import open_session

WHOLE = {"metrics": ["cofi"], "samples": 50, "subsets": 1, "dtype": "float64", "quiet": True}
TEXTS = {role: tiny.texts(role, 6) for role in tiny.WORDS}


def states(model, samples):
    """[blocks, tokens, width], one sample at a time."""
    blocks, found = model.model.layers, []
    hooks = [block.register_forward_hook(lambda m, i, out: found.append(out)) for block in blocks]
    with torch.no_grad():
        for sample in samples:
            model(torch.tensor([sample.ids]))
    for hook in hooks:
        hook.remove()
    rows = [(out[0] if isinstance(out, tuple) else out)[0, 1:].numpy() for out in found]
    return [np.concatenate(rows[block :: len(blocks)]) for block in range(len(blocks))]


def by_the_formulas(x, y):
    centring = np.eye(len(x)) - 1 / len(x)
    k, m = (centring @ z @ z.T @ centring for z in (x, y))
    v, w = (np.linalg.svd(centring @ z, full_matrices=False)[2] for z in (x, y))
    cka = np.sum(k * m) / np.sqrt(np.sum(k * k) * np.sum(m * m))
    return cka, abs(v[0] @ w[0]), np.linalg.norm(v[:2] @ (y.mean(0) - x.mean(0)))


def audit(base, checkpoint, **options):
    options = WHOLE | {"drift": True} | options
    return llm_triage.audit(base, {"a": checkpoint}, tokenizer=tiny.tokenizer(), **TEXTS, **options)


def test_it_matches_the_formulas_in_float64():
    base = tiny.model().double()
    moved = tiny.nudged(tiny.model().double(), 0.3)
    found = audit(base, moved)["a"].drift.corpora
    session = open_session(
        Request(base, {}, TEXTS, tokenizer=tiny.tokenizer(), protocol=take(Protocol, WHOLE))
    )
    for corpus, drawn in zip(found, session.draws, strict=True):
        pairs = list(zip(*(states(m, drawn.subsets[0]) for m in (base, moved)), strict=True))
        expected = np.array([by_the_formulas(x, y) for x, y in pairs]).T
        assert corpus.tokens == len(pairs[0][0]) and min(corpus.cka) < 0.999
        measured = [corpus.cka, corpus.pc_cosine, corpus.centroid_shift]
        np.testing.assert_allclose(measured, expected, rtol=1e-5)


def test_an_unchanged_model_has_none():
    for corpus in audit(tiny.model(), tiny.model())["a"].drift.corpora:
        assert corpus.cka == pytest.approx([1, 1]) == corpus.pc_cosine
        assert corpus.centroid_shift == pytest.approx([0, 0], abs=1e-12)


def test_states_that_do_not_vary_have_a_cka():
    flat, varied = torch.ones(5, 3).double(), torch.arange(15.0).view(5, 3).double()
    assert compare(flat, flat)[0] == 1 and compare(varied, flat)[0] == 0


def test_the_cap_holds_and_batching_changes_nothing():
    models = tiny.model(), tiny.nudged(tiny.model())
    first, second = (
        audit(*models, drift={"tokens": 70}, cache=False, batch_tokens=size)["a"].drift.corpora
        for size in (1, 4096)
    )
    assert [corpus.tokens for corpus in first] == [70] * 3
    np.testing.assert_allclose([c.cka for c in first], [c.cka for c in second], rtol=1e-6)


def test_a_soft_prompt_is_compared_on_the_text_alone():
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    prompted = audit(tiny.model(), get_peft_model(tiny.model(), config))["a"].drift.corpora
    plain = audit(tiny.model(), tiny.model())["a"].drift.corpora
    assert [c.tokens for c in prompted] == [c.tokens for c in plain] and max(prompted[0].cka) < 1


def test_it_appears_everywhere(cli, files, tmp_path):
    words = ["audit", files.base, files.full, *files.flags, "--drift", "--out", tmp_path / "run"]
    words += ["--metrics", "cofi", "--samples", 4]
    assert "Evidence: drift" in cli(*words, "--dry-run").out
    assert "Drift: the lowest CKA" in cli(*words).out
    assert "by depth" in (tmp_path / "run" / "report.html").read_text()
    cli("report", tmp_path / "run", "--formats", "csv,svg")
    assert (tmp_path / "run" / "figures" / "drift-full.svg").exists()
    result = llm_triage.load(tmp_path / "run")
    exported = pandas.read_csv(tmp_path / "run" / "tables" / "measurements.csv")
    for table in (result.to_dataframe(), exported):
        rows = table[(table.metric == "drift.corpora.cka") & (table.role == "forget")]
        assert list(rows["item"]) == [0, 1]
        assert list(rows["mean"]) == pytest.approx(result["full"].drift.corpora[0].cka)
