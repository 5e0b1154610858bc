import pytest
import reference
import tiny
import torch
from reference import by_name, everything, relative_error, samples, staged
from torch.nn.attention import SDPBackend, sdpa_kernel

from llm_triage.core.settings import GAUSS_NEWTON, Protocol
from llm_triage.curvature import hessian as module
from llm_triage.curvature.hessian import hessian, hessian_groups
from llm_triage.curvature.noise import LabelNoise, LogitProbe, Probe
from llm_triage.curvature.packed import Packed
from llm_triage.curvature.plain import Plain
from llm_triage.models.targets import Matrix, find_targets

GROUP = samples(9, 4, 6)


@pytest.fixture(scope="module")
def model():
    """GPT-2, whose norms keep float64, with 128 parameters in its target set."""
    return tiny.model("gpt2", dtype=torch.float64, hidden_size=4, n_inner=8, num_hidden_layers=1)


@pytest.fixture(scope="module")
def dense(model):
    """The whole Hessian of the group's mean NLL, over the target set in stored order."""
    shapes = {m.name: model.get_parameter(m.name).shape for m in find_targets(model)}

    def loss(flat):
        parts = flat.split([shape.numel() for shape in shapes.values()])
        weights = {n: part.view(shapes[n]) for n, part in zip(shapes, parts, strict=True)}
        call = lambda **kw: torch.func.functional_call(model, weights, kwargs=kw)  # noqa: E731
        return reference.mean_nll(call, GROUP)

    start = torch.cat([model.get_parameter(name).detach().flatten() for name in shapes])
    with sdpa_kernel(SDPBackend.MATH):
        return torch.autograd.functional.hessian(loss, start)


def estimate(model, path=Packed, tokens=4096, subset=GROUP, seed="s", sums=False, **options):
    with staged(model) as placed:
        engine, protocol = path(placed, tokens, sums_passes=sums), Protocol(**options)
        q = hessian(engine, subset, everything(placed), protocol, seed, tiny.VOCAB)
        return by_name(q, placed)


def flat(q):
    return torch.cat([values.flatten() for values in q.values()])


def test_case_20_the_exact_product_equals_a_dense_hessians(model, dense):
    weights = {m: model.get_parameter(m.name) for m in find_targets(model)}
    z = flat({m: m.stored(Probe("s 0 0").draw(m, w), w) for m, w in weights.items()})
    found = flat(estimate(model, hessian="exact", probe_count=1))
    assert (found - z * (dense @ z)).norm() / (dense @ z).norm() < 1e-9
    assert model.config._attn_implementation == "sdpa"
    assert torch.backends.cuda.flash_sdp_enabled()


def test_the_probe_mean_converges_on_the_diagonal(model, dense):
    off_diagonal = (dense - dense.diag().diag()).norm()
    for count in (4, 400):  # the error of K probes is ‖H − diag H‖ / √K
        error = (flat(estimate(model, hessian="exact", probe_count=count)) - dense.diag()).norm()
        assert 0.4 < error / (off_diagonal / count**0.5) < 1.8


@pytest.mark.parametrize("path", [Packed, Plain])
def test_finite_differences_approach_the_exact_product(model, path, monkeypatch):
    exact = estimate(model, hessian="exact")
    assert 1e-6 < relative_error(estimate(model, path), exact) < 0.05
    monkeypatch.setattr(module, "EPSILON", 1e-6)
    assert relative_error(estimate(model, path), exact) < 1e-6


@pytest.mark.parametrize("estimator", ["finite-difference", "exact", *GAUSS_NEWTON])
@pytest.mark.parametrize("architecture", ["gpt2", "mixtral"])
def test_neither_the_path_nor_the_pass_size_changes_it(estimator, architecture):
    model = tiny.model(architecture, dtype=torch.float64, num_hidden_layers=1)
    options = {"subset": samples(*range(3, 13)), "hessian": estimator, "probe_count": 1}
    expected = estimate(model, Plain, **options)
    for way in [(Packed, 7), (Packed, 4096), (Packed, 30), (Plain, 30)]:
        found = estimate(model, *way, sums=way[1] == 30, **options)
        assert relative_error(found, expected) < 1e-4


def test_gauss_newton_equals_a_loop_over_drawn_labels(model):
    found = estimate(model, hessian="gauss-newton")

    def loss():
        log_probs = [model(torch.tensor([s.ids])).logits[0, :-1].log_softmax(-1) for s in GROUP]
        joined = torch.cat(log_probs)
        labels = LabelNoise("s", tiny.VOCAB).draw(joined.detach(), 0)
        return -joined[torch.arange(len(joined)), labels].sum() / len(joined) ** 0.5

    gradients = reference.gradients(model, loss, list(found))
    assert relative_error(found, {name: g**2 for name, g in gradients.items()}) < 1e-6


def test_a_probe_on_the_logits_has_the_hessians_covariance_and_moves_smoothly():
    p = torch.tensor([0.7, 0.2, 0.1])

    def errors(p):
        return LogitProbe("s", 3).to_error(p.log().repeat(4000, 1), 0)

    e = errors(p)
    torch.testing.assert_close(e.T @ e / 4000, p.diag() - p.outer(p), atol=0.01, rtol=0)
    assert (errors(torch.tensor([0.69, 0.21, 0.1])) - e).abs().max() < 0.05


def test_labels_follow_the_prediction():
    p = torch.tensor([0.7, 0.2, 0.1])
    labels = LabelNoise("s", 3).draw(p.log().expand(4000, 3), 0)
    torch.testing.assert_close(labels.bincount() / 4000, p, atol=0.025, rtol=0)


def test_probes_are_balanced_signs_that_only_their_seed_and_matrix_change():
    one, other = (Matrix(name, 0, name, "ffn", False, 301, 333) for name in "ab")
    like = torch.zeros(1)
    z = Probe("s").draw(one, like)
    assert z.unique().tolist() == [-1, 1]
    assert torch.equal(z, Probe("s", -0.5).displace(one, torch.zeros_like(z)) * -2)
    for unrelated in (
        torch.ones_like(z),
        z.roll(1),
        Probe("t").draw(one, like),
        Probe("s").draw(other, like),
    ):
        assert abs((z * unrelated).mean()) < 0.015


def test_groups_are_eight_samples_of_512_tokens():
    groups = hessian_groups(samples(*[600] * 9))
    assert [[len(s.ids) for s in group] for group in groups] == [[512] * 8, [512]]
