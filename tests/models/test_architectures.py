"""Whole audits of many architectures, against the definition as a loop."""

import copy

import pytest
import reference
import tiny
import torch

import llm_triage
from llm_triage.core.settings import Reading
from llm_triage.data.corpus import Document
from llm_triage.data.encoding import Encoder
from llm_triage.errors import InputError
from llm_triage.models.targets import find_targets


def forget_samples(texts):
    encoder = Encoder(tiny.tokenizer(), Reading(), 128)
    return [encoder.samples(Document("", text))[0] for text in texts]


def audited(base, checkpoint, corpora, **options):
    return llm_triage.audit(
        base, checkpoint, tokenizer=tiny.tokenizer(), cache=False, **corpora, **options
    ).checkpoints[0]


@pytest.mark.parametrize("name", tiny.ARCHITECTURES)
def test_an_audit_gives_the_plain_loops_shift(name):
    settings, matrices, is_fast = tiny.ARCHITECTURES[name]
    base = tiny.model(name.split()[0], dtype=torch.float64, **settings)
    checkpoint = tiny.nudged(copy.deepcopy(base), 0.02)
    corpora = tiny.corpora(5)
    found = audited(base, checkpoint, corpora, metrics="cofi", dtype="float64")

    names = [matrix.name for matrix in find_targets(base)]
    subset = forget_samples(corpora["forget"])
    for model in (base, checkpoint):  # the kernels that honour soft caps and float64
        model.config._attn_implementation = model.config._experts_implementation = "eager"
    expected = reference.shift(*(reference.fisher(m, subset, names) for m in (base, checkpoint)))
    assert len(names) == matrices
    assert found.corpora[0].cofi.mean == pytest.approx(expected, rel=5e-4)  # float16 storage
    assert ("plain-path" not in reference.codes(found)) == is_fast


@pytest.mark.parametrize(
    ("architecture", "attention", "ffn"),
    [
        ("phi3", {"qkv_proj", "o_proj"}, {"gate_up_proj", "down_proj"}),
        ("gpt_neox", {"query_key_value", "dense"}, {"dense_h_to_4h", "dense_4h_to_h"}),
        ("gpt2", {"c_attn", "c_proj"}, {"c_fc", "c_proj"}),
        ("mixtral", {"q_proj", "k_proj", "v_proj", "o_proj"}, {"gate_up_proj", "down_proj"}),
    ],
)
def test_case_13_every_projection_is_found_and_sorted(architecture, attention, ffn):
    model = tiny.model(architecture)
    for kind, expected in (("attention", attention), ("ffn", ffn)):
        assert {m.projection.split(".")[-1] for m in find_targets(model, kind)} == expected
    with pytest.raises(InputError, match="selects no matrix"):
        find_targets(model, "attention,wqkv")


def test_patterns_pick_matrices():
    found = find_targets(tiny.model(), "layers.1.*down_proj, q_proj")
    assert [(m.layer, m.projection) for m in found] == [
        (0, "self_attn.q_proj"),
        (1, "self_attn.q_proj"),
        (1, "mlp.down_proj"),
    ]


def test_case_12_a_change_in_one_expert_is_measured(tmp_path, capsys):
    base = tiny.model("mixtral", num_local_experts=4)
    checkpoint = copy.deepcopy(base)
    checkpoint.model.layers[1].mlp.experts.down_proj.data[2] *= 3
    folders = tiny.save(base, tmp_path / "base"), tiny.save(checkpoint, tmp_path / "one")
    found = audited(*folders, tiny.corpora(4), metrics="cofi")
    assert [bool(change) for change in found.weights.by_matrix] == [False] * 11 + [True]
    assert found.corpora[0].cofi_by_matrix.change[-1] > 0
    assert "Target set: 12 matrices" in capsys.readouterr().err
