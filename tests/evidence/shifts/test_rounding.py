"""A model whose gradients drown in rounding must not get a confident class."""

import json
from types import SimpleNamespace

import pytest
import reference
import tiny
import torch
from reference import codes, samples, staged

import llm_triage
from llm_triage.core.settings import ROLES, Protocol, Thresholds
from llm_triage.core.statistics import estimate
from llm_triage.curvature import rounding
from llm_triage.curvature.packed import Packed
from llm_triage.verdict.record import CorpusResult
from llm_triage.verdict.rule import decide


def fragile():
    """A large offset in the residual stream, which every norm takes out again."""
    model = tiny.model("gpt2", tie_word_embeddings=False)
    model.get_input_embeddings().weight.data += 32
    return model


@pytest.fixture(scope="module")
def run(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fragile")
    base = tiny.save(fragile(), folder / "base")
    weak = tiny.save(tiny.adapter(fragile(), scale=1e-3), folder / "weak")
    words = ["audit", base, weak, *files.flags, "--samples=6", "--metrics=cofi"]
    return SimpleNamespace(base=base, weak=weak, words=words)


def test_a_weak_update_in_too_narrow_a_type_gets_no_confidence(run, cli, tmp_path):
    assert cli(*run.words, "--out", tmp_path / "wide").status == 0
    wide = llm_triage.load(tmp_path / "wide")
    assert wide["weak"].verdict.label == "no-op" and wide["weak"].verdict.confidence > 0.95
    assert wide["weak"].verdict.rounding < 0.01 and "noisy-dtype" not in codes(wide.results)

    ran = cli(*run.words, "--dtype=bfloat16", "--out", tmp_path / "narrow")
    narrow = llm_triage.load(tmp_path / "narrow")
    verdict = narrow["weak"].verdict
    assert verdict.label != "no-op" and verdict.within_rounding and verdict.confidence is None
    assert "noisy-dtype" in codes(narrow.results) and "within-rounding" in codes(narrow["weak"])
    assert "may be rounding noise" in ran.out and "wider --dtype" in ran.err
    assert cli("check", tmp_path / "narrow", "--require", f"class={verdict.label}").status == 3

    cli("classify", tmp_path / "narrow", "--no-op-threshold=1.4", "--out", tmp_path / "again")
    assert llm_triage.load(tmp_path / "again")["weak"].verdict.confidence is None
    cli("classify", tmp_path / "narrow", "--no-op-threshold=99", "--out", tmp_path / "lax")
    assert "within-rounding" not in codes(llm_triage.load(tmp_path / "lax")["weak"])


def test_a_dry_run_warns_of_it(run, cli):
    plan = json.loads(cli(*run.words, "--dtype=bfloat16", "--dry-run", "--json").out)
    assert "noisy-dtype" in [warning["code"] for warning in plan["warnings"]]


@pytest.mark.parametrize(
    ("shifts", "noise", "withheld"),
    [
        ((22, 22, 23), 20, True),
        ((40, 40, 40), 2, False),
        ((0.5, 0.5, 0.5), 20, False),  # noise cannot have made a no-op
        ((1.52, 1, 0.2), 0.2, True),
        ((5, 2, 0.5), 0.2, False),
    ],
)
def test_confidence_goes_only_where_the_noise_could_have_made_the_class(shifts, noise, withheld):
    corpora = [
        CorpusResult(name=role, role=role, cofi=estimate([x - 0.001, x + 0.001]))
        for role, x in zip(ROLES, shifts, strict=True)
    ]
    verdict = decide(corpora, Thresholds(), False, noise)
    assert verdict.label == decide(corpora, Thresholds(), False).label
    assert (verdict.confidence is None) == verdict.within_rounding == withheld


def test_the_shift_is_that_of_a_model_with_nudged_embeddings(monkeypatch):
    model, group = tiny.model(dtype=torch.float64, tie_word_embeddings=False), samples(9, 5, 12, 7)
    monkeypatch.setattr(rounding, "_nudge", lambda module, inputs, output: output + 0.02)
    with staged(model) as placed:
        names = [matrix.name for matrix in placed.matrices]
        found = rounding.rounding_shift(Packed(placed, 64), [*group, *samples(8)], Protocol())
    before = reference.fisher(model, group, names)
    model.get_input_embeddings().weight.data += 0.02
    expected = reference.shift(before, reference.fisher(model, group, names))
    assert found == pytest.approx(expected, rel=1e-3)
