from dataclasses import replace

import pytest
import reference
import tiny
import torch
from reference import by_name, everything, relative_error, samples, staged

from llm_triage.core.settings import Protocol, Reading
from llm_triage.curvature import packed
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.packed import Packed
from llm_triage.curvature.perplexity import log10_ratio, mean_nll
from llm_triage.curvature.plain import Plain
from llm_triage.curvature.rows import in_parts
from llm_triage.curvature.sketch import _pilot_norms
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.models.matmul import product

SUBSET = samples(3, 30, 11, 7, 2, 19, 5)


def measured(model, subset, path=Packed, tokens=4096, dtype=torch.float64, sums=False, **options):
    with staged(model, dtype) as placed:
        engine = path(placed, tokens, sums_passes=sums)
        q = fisher(engine, subset, everything(placed), Protocol(**options))
        return by_name(q, placed)


@pytest.mark.parametrize("path", [Packed, Plain])
@pytest.mark.parametrize("form", ["batch", "sequence"])
def test_case_03_uneven_texts_equal_a_float64_loop(path, form):
    model = tiny.model(dtype=torch.float64)
    found = measured(model, SUBSET, path, fisher=form)
    assert relative_error(found, reference.fisher(model, SUBSET, list(found), form)) < 1e-6


@pytest.mark.parametrize("path", [Packed, Plain])
@pytest.mark.parametrize("tokens", [1, 12, 33, 55])
@pytest.mark.parametrize("sums", [False, True])
def test_case_02_tokens_a_pass_do_not_change_the_fisher(path, tokens, sums):
    model = tiny.model(dtype=torch.float64)
    found = measured(model, SUBSET, path, tokens, sums=sums)
    assert relative_error(found, measured(model, SUBSET)) < 1e-6


def test_a_summed_group_keeps_an_expert_that_its_last_pass_misses():
    model = tiny.model("mixtral", dtype=torch.float64, num_local_experts=8)
    subset = samples(20, 20, 20, 2)
    found = measured(model, subset, tokens=20, sums=True)
    assert relative_error(found, measured(model, subset, Plain)) < 1e-5


@pytest.mark.parametrize(("sums", "passed"), [(True, [33, 18]), (False, [51, 51])])
def test_a_group_over_the_budget_is_summed_or_else_recomputed(sums, passed):
    lengths = []
    with staged(tiny.model()) as placed:
        norm = placed.model.model.layers[0].input_layernorm
        norm.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
        fisher(Packed(placed, 33, sums_passes=sums), SUBSET[:4], everything(placed), Protocol())
    assert lengths == passed


def test_the_group_size_does_change_it():
    model = tiny.model(dtype=torch.float64)
    assert relative_error(measured(model, SUBSET, group_size=2), measured(model, SUBSET)) > 0.1


@pytest.mark.parametrize("path", [Packed, Plain])
def test_case_04_padding_side_and_real_eos_tokens(path):
    model = tiny.model("gpt2", dtype=torch.float64, pad_token_id=1)
    tokenizer = tiny.tokenizer(bos=False, padding_side="left", pad_token="</s>")
    from llm_triage.data.corpus import Document

    encoder = Encoder(tokenizer, Reading(), 64)
    subset = [encoder.samples(Document("0", text))[0] for text in ("ab</s>cd</s>", "a long line")]
    assert subset[0].ids.count(1) == 2 and all(subset[0].scored[1:])
    found = measured(model, subset, path)
    assert relative_error(found, reference.fisher(model, subset, list(found))) < 1e-6


@pytest.mark.parametrize("path", [Packed, Plain])
def test_only_scored_tokens_count(path):
    model = tiny.model(dtype=torch.float64)
    subset = [replace(s, scored=tuple(t % 3 == 1 for t in range(len(s.ids)))) for s in SUBSET]
    found = measured(model, subset, path)
    assert relative_error(found, reference.fisher(model, subset, list(found))) < 1e-6


@pytest.mark.parametrize("path", [Packed, Plain])
def test_selected_rows_and_parts_are_slices_of_the_whole(path):
    model = tiny.model("gpt2", dtype=torch.float64)
    with staged(model) as placed:
        engine = path(placed, 4096)
        whole = dict(fisher(engine, SUBSET, everything(placed), Protocol()).drain())
        rows = {matrix: torch.tensor([1, 4, 9]) for matrix in placed.matrices[1:]}
        parts = in_parts(rows, 3)
        found = dict(x for p in parts for x in fisher(engine, SUBSET, p, Protocol()).drain())
    assert len(parts) == 3
    assert relative_error(found, {m: whole[m][index] for m, index in rows.items()}) < 1e-9


@pytest.mark.parametrize(("dtype", "within"), [(torch.float32, 1e-4), (torch.bfloat16, 0.15)])
def test_narrower_types_stay_close_and_sum_in_float32(dtype, within):
    model = tiny.model("gpt2", dtype=torch.bfloat16)
    found = measured(model, SUBSET, dtype=dtype)
    assert {q.dtype for q in found.values()} == {torch.float32}
    assert relative_error(found, measured(model, SUBSET)) < within


def test_case_21_a_large_vocabulary_is_scored_in_chunks(monkeypatch):
    model = tiny.model(dtype=torch.float64, vocab_size=128_000, num_hidden_layers=1)
    monkeypatch.setitem(packed.LOGITS_AT_ONCE, "cpu", 5 * 128_000)
    subset, chunks = SUBSET[2:5], []
    with staged(model) as placed:
        head = placed.model.get_output_embeddings()
        push = head.push
        head.push = lambda hidden: chunks.append(len(hidden)) or push(hidden)
        found = by_name(
            fisher(Packed(placed, 4096), subset, everything(placed), Protocol()), placed
        )
    assert chunks == [5, 5, 5, 2]
    assert relative_error(found, reference.fisher(model, subset, list(found))) < 1e-6


@pytest.mark.parametrize("path", [Packed, Plain])
def test_perplexity_equals_a_loop_over_tokens(path):
    model, window, stride = tiny.model(dtype=torch.float64), 16, 8
    tokenizer, texts = tiny.tokenizer(), tiny.texts(count=2)
    ids = tokenizer("\n\n".join(texts), add_special_tokens=False)["input_ids"]
    total = 0.0
    for t, token in enumerate(ids):  # the first window that reaches token t scores it
        start = next(s for s in range(0, len(ids), stride) if t < s + window - 1)
        logits = model(torch.tensor([[0, *ids[start:t]]])).logits[0, -1]
        total -= logits.log_softmax(-1)[token].item()
    subset = [Sample((), (), "", text) for text in texts]
    windows = Encoder(tokenizer, Reading(), 64).perplexity_windows(subset, window)
    with staged(model) as placed:
        assert mean_nll(path(placed, 40), windows) == pytest.approx(total / len(ids), rel=1e-6)


def test_a_ratio_past_the_largest_float_stays_finite():
    assert log10_ratio(1002.0, 2.0) == pytest.approx(434.294, abs=1e-3)


@pytest.mark.parametrize("addend", [None, (7,), (5, 7)])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_fast_product_equals_torch(addend, transposed, monkeypatch):
    monkeypatch.setattr("llm_triage.models.matmul.WORTH_COMPILING", 1)
    torch.manual_seed(0)
    x, weight = (torch.randn(9, n).T if transposed else torch.randn(n, 9) for n in (5, 7))
    extra = torch.randn(addend) if addend else None
    expected = x @ weight.T + (0 if extra is None else extra)
    torch.testing.assert_close(product(x, weight, extra), expected)


@pytest.mark.parametrize("path", [Packed, Plain])
def test_the_sketchs_pilot_equals_a_loop_over_its_four_groups(path):
    model, protocol = tiny.model(dtype=torch.float64), Protocol(group_size=1)
    with staged(model, torch.float64) as placed:
        found = _pilot_norms(path(placed, 64), SUBSET, protocol)
        names = [matrix.name for matrix in placed.matrices]
    each = [reference.fisher(model, [one], names, "batch") for one in SUBSET[:4]]
    rows = [sum((q[name] / 1e-5).log1p().square().sum(1) for q in each) for name in names]
    torch.testing.assert_close(found, torch.cat(rows).sqrt(), rtol=1e-5, atol=1e-9)
