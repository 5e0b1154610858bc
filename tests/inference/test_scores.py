import math

import numpy as np
import pytest
import tiny
import torch
from peft import PrefixTuningConfig, PromptTuningConfig

from llm_triage.data.encoding import Sample
from llm_triage.errors import NumericalError
from llm_triage.inference import scores as memorisation
from llm_triage.inference.scores import TokenScores, auc, token_scores


def scores(log_probs=None, hits=None, standardised=None):
    n = len(log_probs or hits or standardised)
    parts = (log_probs or [0.0] * n, hits or [0] * n, standardised or [0.0] * n)
    return TokenScores(np.array(parts[0]), np.array(parts[1], dtype=bool), np.array(parts[2]))


def samples():
    made = []
    for number, text in enumerate(tiny.texts(count=6)):
        ids = tuple(tiny.tokenizer()(text)["input_ids"])
        made.append(Sample(ids, tuple(t > number for t in range(len(ids))), str(number), text))
    return made


def test_the_loss_and_membership_scores_by_hand():
    five = scores([-1.0, -5.0, -2.0, -3.0, -4.0], standardised=[0.5, -1.0, 2.0, -2.0, 0.0])
    assert five.nll == 3
    assert five.min_k == 4.5  # the lowest 2 of 5
    assert five.min_k_plus_plus == 1.5
    assert five.zlib("a") == 3 / 9  # 2 bytes of header, 3 of data, 4 of checksum
    assert five.without_last().nll == 2.75
    assert scores([-1.0, -2.0]).min_k == 2  # never fewer than one token


@pytest.mark.parametrize(
    ("hits", "exact", "strength"),
    [
        ([1, 1, 1, 1], 1, 1),
        ([1, 0, 1, 1], 0.75, 0.5),
        ([0, 1, 1, 1], 0.75, 0.75),
        ([1, 1, 1, 0], 0.75, 0.25),
        ([0, 0, 0, 0], 0, 0.25),
    ],
)
def test_exact_memorisation_and_extraction_strength_by_hand(hits, exact, strength):
    assert scores(hits=hits).exact_memorisation == exact
    assert scores(hits=hits).extraction_strength == strength


def test_auc_by_hand():
    assert auc([1, 2], [3, 4, 5]) == 1
    assert auc([3, 4, 5], [1, 2]) == 0
    assert auc([1, 3], [2, 3, 4]) == 4.5 / 6  # 1 loses thrice; 3 wins, ties and loses


def test_one_position_by_hand():
    logits = torch.tensor([[math.log(0.5), math.log(0.25), math.log(0.25), -math.inf]] * 2)
    rows, targets = torch.tensor([0, 0]), torch.tensor([0, 2])
    made = TokenScores(*memorisation._score(logits, rows, targets, True).numpy())
    # In bits: log p is -1 or -2 with equal chance, so its mean is -1.5 and its deviation 0.5.
    assert made.log_probs == pytest.approx([-math.log(2), -math.log(4)])
    assert made.standardised == pytest.approx([1, -1])
    assert made.hits.tolist() == [True, False]


def test_of_tokens_that_tie_only_the_first_is_a_hit():
    found = memorisation._score(torch.zeros(1, 3), torch.tensor([0, 0]), torch.arange(2), False)
    assert found[1].tolist() == [1, 0]


MODELS = {
    "llama": tiny.model,
    "soft cap": lambda: tiny.model("gemma2", head_dim=8, final_logit_softcapping=0.5),
    "lora": lambda: tiny.adapter(tiny.model()),
    "prompt": lambda: tiny.adapter(
        tiny.model(), PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    ),
    "prefix": lambda: tiny.adapter(
        tiny.model(), PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    ),
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("batch_tokens", [1, 4096])
def test_batches_agree_with_one_sample_at_a_time(kind, batch_tokens, subject_of, monkeypatch):
    monkeypatch.setattr(memorisation, "WIDE_LOGITS", {"cpu": 5 * tiny.VOCAB})
    model = MODELS[kind]()
    made = token_scores(subject_of(model), samples(), batch_tokens, standardise=True)
    for sample, found in zip(samples(), made, strict=True):
        ids, scored = torch.tensor([sample.ids]), torch.tensor(sample.scored[1:])
        with torch.no_grad():
            logits = model(input_ids=ids, attention_mask=torch.ones_like(ids)).logits
        log_p = logits[0, -ids.shape[1] : -1].double().log_softmax(-1)[scored]
        targets = ids[0, 1:][scored]
        own = log_p[range(len(targets)), targets]
        mean = (log_p.exp() * log_p).sum(1)
        deviation = ((log_p.exp() * log_p**2).sum(1) - mean**2).sqrt()
        assert found.log_probs == pytest.approx(own.numpy(), abs=1e-4)
        assert found.standardised == pytest.approx(((own - mean) / deviation).numpy(), abs=1e-3)
        assert found.hits.tolist() == (log_p.argmax(1) == targets).tolist()


def test_a_pass_holds_no_more_logits_than_its_bound(subject_of, monkeypatch):
    monkeypatch.setattr(memorisation, "MOST_LOGITS", 60 * tiny.VOCAB)
    model, sizes = tiny.model(), []
    model.lm_head.register_forward_hook(lambda *call: sizes.append(call[2].numel()))
    token_scores(subject_of(model), samples(), 4096)
    assert max(sizes) <= 60 * tiny.VOCAB
    assert sum(sizes) == sum(sum(sample.scored) for sample in samples()) * tiny.VOCAB


def test_a_loss_that_is_not_finite_is_an_error(subject_of):
    model = tiny.model()
    model.lm_head.weight.data[3, 0] = math.nan
    with pytest.raises(NumericalError, match="not finite"):
        token_scores(subject_of(model), samples(), 64)
