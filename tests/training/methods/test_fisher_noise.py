import pytest
import tiny
import torch

from llm_triage.models.targets import find_targets
from llm_triage.training import unlearn as flow
from llm_triage.training.methods import fisher_noise
from llm_triage.training.methods.fisher_noise import Coordinates, kronecker_factors, least_ratio


def covariance(size):
    rows = torch.randn(4 * size, size, dtype=torch.float64)
    return rows.T @ rows / len(rows)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_the_factors_are_those_of_each_positions_own_gradient(ready, architecture):
    case = ready("fisher-noise", tiny.model(architecture, dtype=torch.float64))
    matrix, batch, held = find_targets(case.learner.model)[-1], case.f, []
    ((g, a),) = kronecker_factors(case.learner, [matrix], [batch], False, lambda _: None)
    layer = case.learner.model.get_submodule(matrix.module)
    with layer.register_forward_hook(lambda _, inputs, output: held.extend([inputs[0], output])):
        loss = case.learner.cross_entropy(batch) * batch.tokens
    (gradients,) = torch.autograd.grad(loss, held[1])
    each = list(map(torch.outer, gradients.flatten(0, 1), held[0].detach().flatten(0, 1)))
    torch.testing.assert_close(a, sum(one.T @ one for one in each) / batch.tokens)
    wanted = sum(one @ one.T for one in each)
    torch.testing.assert_close(g, wanted / wanted.trace())


def test_the_coordinates_with_the_highest_ratios_go_up_to_the_damage(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(fisher_noise, "DAMPING", 0)
    forget, retain = ((covariance(5), covariance(7)) for _ in range(2))
    weight = torch.randn(5, 7, dtype=torch.float64)
    found = Coordinates.of(weight, forget, retain)
    dense = torch.linalg.solve(torch.kron(*retain), torch.kron(*forget))
    wanted = torch.linalg.eigvals(dense).real.sort().values
    torch.testing.assert_close(found.ratios.flatten().sort().values, wanted)
    torch.testing.assert_close(found.outputs @ found.values @ found.inputs.T, weight)

    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    least = least_ratio([found], 5)
    costs = [
        change @ torch.kron(*retain) @ change / 2
        for ratio in (least, found.ratios[found.ratios < least].max())
        for change in [found.change(ratio).flatten()]
    ]
    assert 0 < costs[0] <= 5 < costs[1]
    assert not found.change(least_ratio([found], 1e-30)).any()


def test_a_few_directions_are_found_as_well_as_all(monkeypatch):
    torch.manual_seed(0)
    few = torch.randn(3, 40, dtype=torch.float64)
    forget, retain = few.T @ few + 1e-3 * covariance(40), covariance(40)
    whole = fisher_noise.eigenvectors(forget, retain)[0]
    monkeypatch.setattr(fisher_noise, "DIRECTIONS", 6)
    torch.testing.assert_close(fisher_noise.eigenvectors(forget, retain)[0][-3:], whole[-3:])


def test_the_noise_reaches_the_blocks_matrices_alone_however_they_are_split(ready, monkeypatch):
    monkeypatch.setattr(fisher_noise, "ENTRIES_AT_ONCE", 5000)
    case, start = ready("fisher-noise", damage=1e9), tiny.model(dtype=torch.float64)
    flow.begin(case.method, case.learner, case.setup)
    after = dict(case.learner.model.named_parameters())
    changed = {name for name, weight in start.named_parameters() if (weight != after[name]).any()}
    assert changed == {matrix.name for matrix in find_targets(start)}


@pytest.mark.parametrize("sure", [0, 1])
def test_where_the_starting_model_is_sure_its_first_choice_is_the_target(ready, monkeypatch, sure):
    monkeypatch.setattr(fisher_noise, "SURE", sure)
    case = ready("fisher-noise", alpha=1)
    log_p = case.learner.model(case.r.ids).logits[case.r.positions].log_softmax(-1)
    wanted = -(log_p.exp() * log_p).sum(1) if sure else -log_p.amax(1)
    assert case.retain().item() == pytest.approx(wanted.mean().item())


def test_stacked_experts_get_no_noise_and_a_warning(ready):
    case = ready("fisher-noise", tiny.model("mixtral"))
    flow.begin(case.method, case.learner, case.setup)
    assert [warning.code for warning in case.setup.warnings] == ["no-noise"]
