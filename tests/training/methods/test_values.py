"""Each method gives the value that its formula gives by hand."""

import math
from types import SimpleNamespace

import pytest
import tiny
import torch
from pytest import approx

from llm_triage.data.encoding import Sample
from llm_triage.inference.batches import Batch
from llm_triage.models.embedder import Embedder
from llm_triage.training.loop import Loop, Schedule, seeded
from llm_triage.training.methods import METHODS, OF_THE_PAPER
from llm_triage.training.options import METHOD_NAMES
from llm_triage.training.unlearn import objective

WIDTH = 16


def take_steps(case, steps=3):
    setup = case.setup
    terms = objective(case.method, setup)
    Loop(case.learner, terms, Schedule(steps, 1e-2), setup.training, setup.runtime).run("test")


def test_the_names_without_torch_are_the_methods():
    assert tuple(METHODS) == METHOD_NAMES


def test_the_default_rates_and_retain_weights():
    rates = [1e-5, 1e-5, 2e-5, 2e-5, 5e-5, 5e-5, 5e-5, 5e-5, 5e-5, 1e-5, 1e-3, 1e-4]
    assert [kind.lr for kind in OF_THE_PAPER] == rates
    weights = [0, 1, 50, 50, 50, 1200, 1200, 5000, 1, 1, 1, 1]
    assert [kind.alpha for kind in OF_THE_PAPER] == weights


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_gd_starts_at_minus_the_models_own_loss(ready, architecture):
    case = ready("gd", tiny.model(architecture))
    labels = case.f.ids.masked_fill(~case.f.mask, -100)
    own = tiny.model(architecture)(case.f.ids, attention_mask=case.f.mask, labels=labels).loss
    assert case.forget().item() == approx(-own.item())
    assert case.retain() == 0


def test_ga_on_uniform_logits(ready):
    model = tiny.model()
    model.lm_head.weight.data.zero_()
    case = ready("ga", model)
    assert case.forget().item() == approx(-math.log(tiny.VOCAB))
    assert not case.method.needs_retain


@pytest.mark.parametrize("name", ["npo", "dpo"])
@pytest.mark.parametrize("token_sum", [False, True])
def test_preference_losses_start_at_two_ln_two_over_beta(ready, name, token_sum):
    case = ready(name, token_sum=token_sum)
    assert (case.forget() + case.retain()).item() == approx(13.8629, abs=1e-4)


def test_simnpo_needs_no_reference():
    learner = SimpleNamespace(cross_entropy=lambda batch: torch.tensor(math.log(4)))
    assert METHODS["simnpo"]().forget_loss(learner, None).item() == approx(12.5247, abs=1e-4)


def test_dpo_rises_with_the_refusals_loss(ready):
    case = ready("dpo")
    own = case.learner.cross_entropy

    def worse_on_refusals(batch):
        return own(batch) + (batch is not case.f and torch.is_grad_enabled())

    case.learner.cross_entropy = worse_on_refusals
    assert case.forget().item() == approx(20 * math.log(1 + math.exp(0.1)))


def test_dpo_draws_new_refusals_at_each_step(ready):
    case, seen = ready("dpo"), set()
    case.method.delta = lambda learner, batch: seen.update(batch.texts) or torch.zeros(())
    for turn in range(5):
        with seeded(turn):
            case.forget()
    assert len(seen - set(case.f.texts)) > 2 * len(case.f.texts)


def test_rmu_on_zero_states(ready):
    case = ready("rmu")
    case.learner.hidden = lambda batch, layer: torch.zeros(5, WIDTH)
    assert case.forget().item() == approx(6.5**2 / WIDTH)
    assert (case.method.state["steering"] >= 0).all()


@pytest.mark.parametrize("lora", [True, False])
def test_rmu_leaves_later_blocks_alone(train, read, files, lora):
    start = read(train("rmu", "start", steps=0, lora=lora)).weights
    end = read(train("rmu", "end", steps=3, lora=lora)).weights
    moved = {name for name in end if not torch.equal(start[name], end[name])}
    assert any("layers.0" in name for name in moved)
    assert not any("layers.1" in name or "lm_head" in name for name in moved)


def test_adaptive_rmu_fixes_its_target_on_the_first_batch(ready):
    model = tiny.model(dtype=torch.float64)
    hook = model.model.layers[0].register_forward_hook(
        lambda block, inputs, h: 2 * h / h.norm(dim=-1, keepdim=True)
    )
    case = ready("adaptive-rmu", model)
    hook.remove()
    for _ in range(2):
        assert case.method.target(case.learner, case.f).norm().item() == approx(6)
        take_steps(case)


def test_each_topic_has_its_own_direction(ready):
    case = ready("rmu", forget={"a": tiny.texts(), "b": tiny.texts(seed=1)})
    a, b = (case.method.target(case.learner, case.setup.topics.forget(turn)) for turn in (0, 1))
    assert not torch.allclose(a, b)


def test_rsv_starts_at_c_squared_over_d(ready):
    case = ready("rsv")
    assert (case.forget() + case.retain()).item() == approx(10**2 / WIDTH)
    assert (case.method.state["steering"] < 0).any()


def test_atu_hinge(ready):
    case = ready("atu", tau=0.5)
    case.method.state["concepts"] = torch.tensor([[1.0, 0.0]])
    case.method.head = lambda pooled: torch.tensor([[0.8, 0.6], [0.2, math.sqrt(0.96)]])
    assert case.forget().item() == approx(0.15)


def test_atus_head_learns_to_embed(ready, embedder):
    def agreement(steps):
        case = ready("atu", phase1_steps=steps, phase1_lr=1e-2)
        predicted = case.method.head(case.method.pooled(case.learner, case.f))
        wanted = Embedder(embedder, case.setup.runtime)(case.f.texts)
        assert case.method.state["in.weight"].shape == ((WIDTH + 8) // 2, WIDTH)
        return torch.cosine_similarity(predicted, wanted).mean()

    assert agreement(0) < 0.8 < agreement(30)


def test_obliviate_sets_the_phrases_logits_to_zero():
    method = METHODS["obliviate"]()
    method._tokens = torch.tensor([0])
    learner = SimpleNamespace(logits=lambda batch: torch.tensor([[math.log(3), 0.0]]))
    assert method.forget_loss(learner, None).item() == approx(0.1438, abs=1e-4)


def test_spul_trains_nothing_but_its_prompt(ready):
    case = ready("spul")
    before = {name: weight.clone() for name, weight in case.learner.base.named_parameters()}
    assert any("lora_B" in name and weight.any() for name, weight in before.items())
    logits = case.learner.logits(case.f)
    take_steps(case)
    assert all(torch.equal(w, before[name]) for name, w in case.learner.base.named_parameters())
    assert logits.shape == (case.f.mask.sum(), tiny.VOCAB)
    assert not torch.allclose(logits, case.learner.logits(case.f))


def test_loku_hinge():
    batch = Batch.of([Sample((1, 0), (False, True), "0", "")])
    logits = torch.tensor([[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]]).log()
    learner = SimpleNamespace(logits=lambda batch: logits)
    assert METHODS["loku"]().forget_loss(learner, batch).item() == approx(1.5)


@pytest.mark.parametrize("name", ["gd", "npo", "rmu"])
def test_no_noise_is_the_plain_method_and_some_is_not(train, read, name):
    plain, zero = read(train(name, "plain")), read(train(name, "zero", noise=0, layer=0))
    torch.testing.assert_close(zero.weights, plain.weights, rtol=0, atol=0)
    noisy = read(train(name, "noisy", noise=0.1))
    assert noisy.log[0]["retain"] > 0 == plain.log[0]["retain"]
    assert noisy.log[0]["forget"] == plain.log[0]["forget"]


def test_noise_is_a_standard_deviation(ready):
    case = ready("rmu", noise=0.001)
    with seeded(0):
        terms = [case.retain().item() for _ in range(10)]
    assert len(set(terms)) == 10
    assert sum(terms) / 10 == approx(0.0012, rel=0.05)


def test_noise_gives_ga_a_retain_term(ready):
    assert ready("ga", noise=0.001).method.alpha == 1
