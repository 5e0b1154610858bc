import pytest
import tiny
import torch

from llm_triage.curvature.disturbance import random_update, rounding_update
from llm_triage.models.adapters import from_peft
from llm_triage.models.targets import find_targets
from llm_triage.models.weights import Fingerprinter, Weights

CPU = torch.device("cpu")


def merged(weights):
    return {
        name: (weights.changes[name].merged(p) if name in weights.changes else p).double()
        for name, p in weights.parameters().items()
    }


def updates(base, other):
    before = merged(base)
    return {name: weight - before[name] for name, weight in merged(other).items()}


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_a_random_lora_has_the_norm_and_rank_of_the_real_one(architecture):
    base = Weights(tiny.model(architecture))
    lora = from_peft(tiny.adapter(tiny.model(architecture)))
    real, random = updates(base, lora), updates(base, random_update(base, lora, 0, CPU))
    assert any(update.any() for update in real.values())
    for name, update in real.items():
        assert float(random[name].norm()) == pytest.approx(float(update.norm()), rel=1e-4)
        if update.any():
            assert torch.linalg.matrix_rank(random[name], rtol=1e-4) == 2
            assert abs(torch.cosine_similarity(update.flatten(), random[name].flatten(), 0)) < 0.5


@pytest.mark.parametrize(("dtype", "scale"), [(torch.float32, 0.05), (torch.bfloat16, 2e-4)])
def test_a_full_update_keeps_its_norm_through_rounding(dtype, scale):
    """At 2e-4, most of the noise is under half a step of bfloat16."""
    shape = {"hidden_size": 64, "intermediate_size": 64, "tie_word_embeddings": True}
    base = Weights(tiny.model(dtype=dtype, **shape))
    moved = tiny.nudged(tiny.model(dtype=dtype, **shape), scale, only=lambda n, w: w.ndim > 1)
    before = Fingerprinter(base)(base)
    control = random_update(base, Weights(moved), 0, CPU)
    real, random = updates(base, Weights(moved)), updates(base, control)
    for name, update in real.items():
        assert float(random[name].norm()) == pytest.approx(float(update.norm()), rel=0.01)
    assert torch.equal(random["lm_head.weight"], random["model.embed_tokens.weight"])
    assert {p.dtype for p in control.parameters().values()} == {dtype}
    assert Fingerprinter(base)(base) == before


def test_a_base_with_its_own_adapter_keeps_it():
    base = from_peft(tiny.adapter(tiny.model(), scale=0.2))
    other = Weights(tiny.model())
    for name, weight in merged(base).items():
        other.model.get_parameter(name).data = weight.float()
    tiny.nudged(other.model, 0.01)
    real, random = updates(base, other), updates(base, random_update(base, other, 0, CPU))
    for name, update in real.items():
        assert float(random[name].norm()) == pytest.approx(float(update.norm()), rel=0.01)


def test_the_seed_alone_decides_the_update():
    base, other = Weights(tiny.model()), Weights(tiny.nudged(tiny.model()))
    one, again, two = (Fingerprinter(base)(random_update(base, other, s, CPU)) for s in (1, 1, 2))
    assert one == again != two


def test_the_floors_disturbance_is_as_large_as_a_rounding():
    exact = Weights(tiny.model(hidden_size=64, intermediate_size=128))
    rounded = Weights(tiny.model(dtype=torch.bfloat16, hidden_size=64, intermediate_size=128))
    targets = find_targets(exact.model)
    floor = updates(rounded, rounding_update(rounded, targets, torch.bfloat16, 0, CPU))
    rounding = updates(exact, rounded)
    sizes = [torch.cat([u[m.name].flatten() for m in targets]).norm() for u in (floor, rounding)]
    assert float(sizes[0] / sizes[1]) == pytest.approx(1, abs=0.05)
    assert not floor["lm_head.weight"].any()
