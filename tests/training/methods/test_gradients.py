"""Each method's gradient against its formula, written out on one unpadded sequence at a time."""

import pytest
import tiny
import torch
from torch.nn.functional import gelu

from llm_triage.training.loop import seeded
from llm_triage.training.methods import fila

ln, sigmoid = torch.log, torch.sigmoid


def sequences(batch):
    return [ids[mask] for ids, mask in zip(batch.ids, batch.mask, strict=True)]


def z(model, xs):
    return torch.cat([model(input_ids=x[None]).logits[0, -len(x) :] for x in xs])


def h(model, xs):
    outputs = [model(input_ids=x[None], output_hidden_states=True) for x in xs]
    return torch.cat([output.hidden_states[1][0] for output in outputs])


def token_nll(model, x):
    return -z(model, [x]).log_softmax(-1)[range(len(x) - 1), x[1:]]


def ce(model, xs):
    return torch.cat([token_nll(model, x) for x in xs]).mean()


def kl(p, q):
    return (p * ln(p / q)).sum(-1).mean()


def mse(a, b):
    return ((a - b) ** 2).mean()


def noise_on(batch, deviation):
    """The next draw of the generator, for each sequence."""
    drawn = deviation * torch.randn(*batch.ids.shape, 16, dtype=torch.float64)
    return [rows[mask] for rows, mask in zip(drawn, batch.mask, strict=True)]


def formula(name, options, case, theta, zero):
    f, r, state = sequences(case.f), sequences(case.r), case.method.state
    nu = options.get("noise", 0)

    def keep():
        if options.get("retain_term") == "ce":
            return ce(theta, r)
        start = []
        for x, epsilon in zip(r, noise_on(case.r, nu), strict=True):
            block = (zero.get_base_model() if name == "spul" else zero).model.layers[0]
            with block.register_forward_hook(lambda _, __, out, e=epsilon: out + e):
                start.append(z(zero, [x]))
        return kl(torch.cat(start).softmax(-1), z(theta, r).softmax(-1))

    def delta(xs):
        if options.get("token_sum"):
            return torch.stack([token_nll(theta, x).sum() - token_nll(zero, x).sum() for x in xs])
        return ce(theta, xs) - ce(zero, xs)

    def keep_states():
        start = h(zero, r)
        return mse(h(theta, r), start + nu * torch.randn_like(start))

    if name in ("ga", "gd"):
        return -ce(theta, f) + (name == "gd" or nu > 0) * keep()
    if name == "npo":
        return -20 * ln(sigmoid(0.1 * delta(f))).mean() + 50 * keep()
    if name == "simnpo":
        return -20 * ln(sigmoid(0.1 * ce(theta, f) - options.get("gamma", 0))) + 50 * keep()
    if name == "dpo":
        order = torch.randperm(len(case.method.refusal))[: len(f)]
        w = [torch.tensor(tiny.tokenizer()(case.method.refusal[i])["input_ids"]) for i in order]
        return -20 * ln(sigmoid(0.1 * (delta(f) - delta(w)))).mean() + 50 * keep()
    if name in ("rmu", "adaptive-rmu", "rsv"):
        u = state["steering"][0] / state["steering"][0].norm()
        if name == "rsv":
            return mse(h(theta, f), h(zero, f) + 10 * u) + 5000 * keep_states()
        length = 6.5 if name == "rmu" else 3 * h(zero, f).norm(dim=-1).mean()
        return mse(h(theta, f), length * u) + 1200 * keep_states()
    if name == "atu":
        hinges = []
        for x in f:
            inner = gelu(state["in.weight"] @ h(theta, [x]).mean(0) + state["in.bias"])
            g, t = state["out.weight"] @ inner + state["out.bias"], state["concepts"][0]
            hinges.append((g @ t / g.norm() / t.norm() + 1).clamp(min=0))
        return torch.stack(hinges).mean() + keep()
    if name == "obliviate":
        masked = z(theta, f).detach().clone()
        masked[:, tiny.tokenizer()("zorb")["input_ids"][1:]] = 0
        best = z(zero, r).argmax(-1)
        c = -z(theta, r).log_softmax(-1)[range(len(best)), best][best != 1].mean()
        forget = kl(masked.softmax(-1), z(theta, f).softmax(-1))
        return forget + 0.2 * mse(z(theta, r), z(zero, r)) + 0.7 * c
    if name == "spul":
        return -ce(theta, f) + 2 * ce(theta, r) + 3 * keep()
    if name in LATER:
        return later_formula(name, case, theta, zero)
    hinges = []
    for x in f:
        for p, y in zip(z(theta, [x]).softmax(-1), x[1:], strict=False):
            hinges.append(1 + p[y] - torch.cat([p[:y], p[y + 1 :]]).max())
    return torch.stack(hinges).mean() + ce(theta, r)


def js(p, q):
    m = (p + q) / 2
    return (sum(x * ln(x.clamp(min=1e-300) / m) for x in (p, q)).sum(-1) / 2).mean()


def later_formula(name, case, theta, zero):
    f, r, terms = sequences(case.f), sequences(case.r), []
    refusal = tiny.tokenizer()("No idea", add_special_tokens=False)["input_ids"]
    for x in f:
        for at, (now, start, y) in enumerate(zip(z(theta, [x]), z(zero, [x]), x[1:], strict=False)):
            p, e = now.softmax(-1), torch.eye(len(now), dtype=now.dtype)
            others = p.detach() * (1 - e[y])
            by_name = {
                "wga": p[y].item() * ln(p[y]),
                "satimp": p[y].item() ** 0.5 * (1 - p[y].item()) ** 2 * ln(p[y]),
                "undial": -(start - 10 * e[y]).softmax(-1) @ ln(p),
                "ce-u": -others / others.sum() @ ln(p),
                "pdu": (now.max() - now.mean()) ** 2,
                "jensun": js(p, e[refusal[at % len(refusal)]]),
            }
            terms.append(by_name[name])
    if name == "jensun":
        return torch.stack(terms).mean() + js(z(theta, r).softmax(-1), z(zero, r).softmax(-1))
    return torch.stack(terms).mean() + {"wga": 1, "satimp": 10, "pdu": 50}.get(name, 0) * ce(
        theta, r
    )


LATER = ["wga", "satimp", "undial", "ce-u", "pdu", "jensun"]
PLAIN = ["ga", "gd", "npo", "simnpo", "dpo", "rmu", "adaptive-rmu", "rsv"]
CASES = [
    *((name, {}) for name in [*PLAIN, "atu", "obliviate", "loku"]),
    *((name, {"noise": 0.05}) for name in PLAIN),
    *((name, {"beta": 0.5, "beta2": 2} if name == "satimp" else {}) for name in LATER),
    ("spul", {"alpha": 2, "beta": 3}),
    ("loku", {"fila": False}),
    ("gd", {"retain_term": "ce"}),
    ("simnpo", {"retain_term": "ce", "gamma": 0.3}),
    ("npo", {"token_sum": True}),
    ("dpo", {"token_sum": True}),
    ("npo", {"lora": False}),
    ("rmu", {"lora": False, "targets": "layers.0.mlp"}),
]


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_the_gradient_is_the_formulas(ready, name, options):
    case = ready(name, **options)
    theta = tiny.nudged(case.learner.model, 0.01, only=lambda _, weight: weight.requires_grad)
    zero = tiny.model(dtype=torch.float64).requires_grad_(False)
    if name == "spul":
        zero = tiny.adapter(zero, case.method._first.peft_config["default"], scale=0)
        zero.requires_grad_(False).load_state_dict(case.method.state, strict=False)
    weights = list(case.learner.trainable().values())

    def gradient(loss):
        parts = torch.autograd.grad(loss, weights, allow_unused=True, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    with seeded(0):
        ours = case.forget() + (case.retain() if case.method.needs_retain else 0)
    with seeded(0):
        theirs = formula(name, options, case, theta, zero)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-6)
    wanted = gradient(theirs)
    assert (gradient(ours) - wanted).norm() < 1e-5 * wanted.norm()


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize("at_once", [10**9, 1000])
def test_fila_is_the_weighted_svd(ready, monkeypatch, architecture, at_once):
    monkeypatch.setattr(fila, "PARAMETERS_AT_ONCE", at_once)
    case = ready("loku", tiny.model(architecture, dtype=torch.float64))
    zero = tiny.model(architecture, dtype=torch.float64)
    module = "model.layers.1.mlp.up_proj" if architecture == "llama" else "transformer.h.1.mlp.c_fc"
    stored = zero.get_parameter(f"{module}.weight")
    upright = (lambda m: m) if architecture == "llama" else (lambda m: m.T)

    def fisher(role):
        xs = [torch.tensor(ids) for ids in tiny.tokenizer()(tiny.texts(role))["input_ids"]]
        pairs = [xs[i : i + 2] for i in range(0, len(xs), 2)]
        counts = [sum(len(x) - 1 for x in pair) for pair in pairs]
        squares = [torch.autograd.grad(ce(zero, pair), stored)[0] ** 2 for pair in pairs]
        return upright(sum(n * s for n, s in zip(counts, squares, strict=True)) / sum(counts))

    w = (fisher("forget") / (fisher("adjacent") + 1e-5)).sum(1).sqrt()
    u, sigma, vt = torch.linalg.svd(torch.diag(w) @ upright(stored))
    wanted = torch.diag(1 / (w + 1e-5)) @ u[:, :2] @ torch.diag(sigma[:2]) @ vt[:2]
    layer = case.learner.base.get_submodule(module)
    a, b = layer.lora_A["default"].weight, layer.lora_B["default"].weight
    assert (16 * b @ a - wanted).norm() < 1e-4 * wanted.norm()
    torch.testing.assert_close(a.norm(dim=1), (sigma[:2] / 16).sqrt(), rtol=1e-4, atol=0)
    torch.testing.assert_close(upright(layer.weight) + 16 * b @ a, upright(stored))
