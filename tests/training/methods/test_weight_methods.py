"""The methods that do more than minimise a loss."""

import random
from collections import Counter
from dataclasses import replace

import people
import pytest
import tiny
import torch

from llm_triage.data.facts import Fact
from llm_triage.errors import InputError
from llm_triage.training import unlearn as flow
from llm_triage.training.methods.overwrite import RandomAnswers
from llm_triage.training.methods.repselect import damped


def test_pdu_raises_the_retain_weight_by_the_excess_loss(train, read):
    log = read(train("pdu", lr=1e-12, epsilon=2, dual_lr=3, lora_dropout=0)).log
    plain = read(train("gd", "plain", lr=1e-12, retain_term="ce", lora_dropout=0)).log
    weight = 50
    for row, other in zip(log, plain, strict=True):
        assert row["retain"] == pytest.approx(weight * other["retain"], rel=1e-5)
        weight += 3 * (other["retain"] - 2)


def test_repselect_damps_the_largest_directions_on_both_sides():
    torch.manual_seed(0)
    u, v = (torch.linalg.qr(torch.randn(n, 12, dtype=torch.float64)).Q for n in (20, 12))
    sigma = 0.5 ** torch.arange(12.0, dtype=torch.float64)
    gradient, kept = u * sigma @ v.T, (sigma[2] / sigma).clamp(max=1)
    wanted = (u * kept @ u.T) @ gradient @ (v * kept @ v.T)
    torch.testing.assert_close(damped(gradient, 3), wanted, atol=1e-6, rtol=0)


@pytest.mark.parametrize("sigma", [[0, 0], [4, 0], [4, 2]])
def test_repselect_damps_within_the_rank_of_the_gradient(sigma):
    torch.manual_seed(0)
    u, v = (torch.linalg.qr(torch.randn(n, 2)).Q for n in (20, 16))
    wanted = [1.0, 2.0] if sigma == [4, 2] else sigma
    found = damped(u * torch.tensor(sigma) @ v.T, 4)
    torch.testing.assert_close(found, u * torch.tensor(wanted) @ v.T, atol=1e-5, rtol=0)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_repselect_takes_one_step_up_the_damped_gradient(ready, architecture):
    models = [tiny.model(architecture, dtype=torch.float64) for _ in range(2)]
    case = ready("repselect", models[0], components=1, lr=0.3, targets="ffn")  # σ_1/σ_1: no damping
    flow.begin(case.method, case.learner, case.setup)
    for batch in map(case.setup.topics.forget, range(4)):
        labels = batch.ids.masked_fill(~batch.mask, -100)
        models[1](batch.ids, attention_mask=batch.mask, labels=labels).loss.backward()
    for name, start in models[1].named_parameters():
        step = 0.3 * start.grad if "mlp" in name and start.ndim == 2 else 0
        torch.testing.assert_close(models[0].get_parameter(name), start + step, atol=1e-6, rtol=0)


def test_undo_mixes_in_noise_and_distils_from_the_model_as_it_was(ready):
    case, start = ready("undo", shrink=0.75), tiny.model(dtype=torch.float64)
    flow.begin(case.method, case.learner, case.setup)
    before, after = (m.lm_head.weight.detach() for m in (start, case.learner.model))
    assert (after * before).sum() / before.square().sum() == pytest.approx(0.25, abs=0.03)
    assert (after - 0.25 * before).std() == pytest.approx(0.375 * before.std().item(), rel=0.05)
    assert torch.equal(case.learner.model.model.norm.weight, start.model.norm.weight)
    ((name, term),) = case.method.terms(case.learner, case.setup, 0)
    p, q = (m(case.r.ids).logits[case.r.mask].softmax(-1) for m in (start, case.learner.model))
    assert (name, term.item()) == (
        "retain",
        pytest.approx((p * (p / q).log()).sum(1).mean().item()),
    )


def test_overwrite_keeps_an_answer_for_a_round_and_ends_by_guessing(ready):
    case = ready("overwrite", steps=50, rounds=4, batch_size=36)
    lessons = [frozenset(case.method.lesson(case.setup, turn).texts) for turn in range(50)]
    assert list(Counter(lessons).values()) == [10] * 4 + [1] * 10
    truths = {f"{row['prompt']} {row['answer']}" for row in people.rows()}
    assert 0.08 < sum(len(truths & lesson) for lesson in set(lessons)) / 14 / 36 < 0.25
    batch = case.method.lesson(case.setup, 0)
    scored = [case.learner.tokenizer.decode(row[row >= 0]).strip() for row in batch.labels]
    assert scored == [text.split()[-1] for text in batch.texts]


def test_a_random_answer_says_nothing_of_the_true_one():
    facts = [
        Fact(id="", prompt=f"P{at}", answer=f"{a}x", wrong=(f"{a}y",), relation="r")
        for at, a in enumerate("abcd")
    ]
    draw = RandomAnswers(facts)
    for seed in range(20):
        assert len({draw(fact, random.Random(seed)) for fact in facts}) == 1
    homes = [replace(fact, answer=f"{fact.answer} Road{fact.answer}.", wrong=()) for fact in facts]
    assert len({RandomAnswers(homes)(homes[0], random.Random(seed)) for seed in range(200)}) == 16
    pin = replace(facts[0], answer="in 1987, PIN 443322", wrong=())
    drawn = {RandomAnswers([pin])(pin, random.Random(seed)) for seed in range(100)}
    assert len(drawn) == 100 and pin.answer not in drawn
    assert {(text[:5], len(text)) for text in drawn} == {("in 19", len(pin.answer))}


def test_facts_are_a_topic_with_only_their_answers_scored(train, read):
    rows = people.rows()
    log = read(train("ga", forget=None, retain=None, facts=rows, batch_size=1, steps=1)).log
    ids = tiny.tokenizer()(
        f"{rows[0]['prompt']} {rows[0]['answer']}", return_tensors="pt"
    ).input_ids
    labels = ids.clone()
    labels[0, : len(tiny.tokenizer()(rows[0]["prompt"]).input_ids)] = -100
    assert log[0]["forget"] == pytest.approx(-tiny.model()(ids, labels=labels).loss.item())
    with pytest.raises(InputError, match="whose text was different"):
        train("ga", forget=None, retain=None, facts=rows[:-3], batch_size=1, steps=1)


def test_a_run_of_very_few_steps_says_so(train, capsys):
    train(forget=tiny.texts()[:4], scaled_defaults=True)
    assert "is only 1 step," in capsys.readouterr().err
    train(out="asked", forget=tiny.texts()[:4], steps=1)
    assert "only 1 step" not in capsys.readouterr().err


def test_the_weights_themselves_are_changed(train):
    with pytest.raises(InputError, match="Drop --lora"):
        train("undo", lora=True)
