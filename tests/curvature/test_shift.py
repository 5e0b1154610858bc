import math

import pytest
import reference
import torch

from llm_triage.curvature import rows, shift
from llm_triage.curvature.sketch import row_chances, systematic_draw


def fishers():
    generator = torch.Generator().manual_seed(0)
    q = (torch.randn(400, 3000, generator=generator) * 3 - 16).exp()
    return q, -q * torch.rand(400, 1, generator=generator).mul(3).exp()


def test_the_shift_equals_its_definition_in_float64():
    base, checkpoint = fishers()
    u, other = shift.level(base.clone()), shift.level(checkpoint.clone())
    change, norm = shift.squared_change(u, other, None), shift.squared_norm(u, None, u.numel())
    assert change == pytest.approx(float((u.double() - other.double()).square().sum()), rel=1e-7)
    assert norm == pytest.approx(float((u.double() + math.log(1e-5)).square().sum()), rel=1e-7)
    expected = reference.shift({"q": base}, {"q": checkpoint})
    assert shift.shift([change], [norm]) == pytest.approx(expected, rel=1e-4)


def test_chances_follow_the_norms_above_a_floor():
    chances = row_chances(torch.tensor([0.0, 1.0, 3.0, 0.0]), 4)
    assert chances.tolist() == pytest.approx([0.075, 0.25, 0.6, 0.075])
    assert row_chances(torch.zeros(4), 4).tolist() == pytest.approx([0.25] * 4)


def test_each_row_is_drawn_with_its_chance():
    chances = torch.tensor([0.05, 1.0, 0.3, 0.65, 0.3, 0.7], dtype=torch.float64)
    draws = torch.stack([systematic_draw(chances, str(seed)) for seed in range(3000)]).double()
    assert draws.sum(1).unique().tolist() == [3]
    torch.testing.assert_close(draws.mean(0), chances, atol=0.03, rtol=0)


def test_weighted_rows_estimate_the_sums_without_bias():
    u, other = map(shift.level, fishers())
    chances = row_chances(u.double().norm(dim=1), 8)
    changes = []
    for seed in range(60):
        rows = systematic_draw(chances, str(seed))
        changes.append(shift.squared_change(u[rows], other[rows], 1 / chances[rows]))
    assert sum(changes) / 60 == pytest.approx(shift.squared_change(u, other, None), rel=0.05)
    norm = shift.squared_norm(u[rows], 1 / chances[rows], u.numel())
    assert norm == pytest.approx(shift.squared_norm(u, None, u.numel()), rel=2e-3)


def test_blocks_of_rows_change_no_number(monkeypatch):
    def numbers():
        base, checkpoint = fishers()
        q = rows.Accumulator({"m": None})
        for gradient in (checkpoint.abs().sqrt(), base.sqrt().bfloat16()):
            q.add_product("m", gradient, gradient, 0.5)
        u, other = shift.level(dict(q.drain())["m"]), shift.level(checkpoint)
        weights = torch.arange(len(u), dtype=torch.float64)
        return [shift.squared_change(u, other, weights), shift.squared_norm(u, weights, u.numel())]

    assert len(list(rows.in_blocks(fishers()[0]))) == 3
    blocked = numbers()
    monkeypatch.setattr(rows, "BLOCK_ENTRIES", 1 << 30)
    assert blocked == pytest.approx(numbers(), rel=1e-7)
