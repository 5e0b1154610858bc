"""The paper's recipe as one would first write it: padded batches, and a loop over parameters.

It asks autograd for the target set's gradients only, and uses the product's samples and probes,
so that its numbers can be compared.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from peft import PeftModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, PreTrainedModel

from benchmarks.common import DEVICE
from llm_triage.curvature.noise import Probe
from llm_triage.data.encoding import Sample
from llm_triage.models.targets import Matrix, find_targets

Values = dict[Matrix, Tensor]


class PlainLoop:
    def __init__(
        self, model: str | PreTrainedModel, adapter: Path | None = None, targets: str = "all"
    ) -> None:
        loaded = model
        if isinstance(model, str):
            loaded = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
        if adapter is not None:
            loaded = PeftModel.from_pretrained(loaded, adapter).merge_and_unload()
        self.model = loaded.to(DEVICE).eval().requires_grad_(False)
        self.weights = {
            m: loaded.get_parameter(m.name).requires_grad_() for m in find_targets(loaded, targets)
        }

    def loss(self, group: Sequence[Sample]) -> Tensor:
        def padded(rows: list[Sequence[int]]) -> Tensor:
            return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(DEVICE)

        ids, mask = padded([s.ids for s in group]), padded([[1] * len(s.ids) for s in group])
        labels = ids.masked_fill(~padded([s.scored for s in group]), -100)
        return self.model(input_ids=ids, attention_mask=mask, labels=labels, use_cache=False).loss

    def gradients(self, group: Sequence[Sample]) -> Values:
        found = torch.autograd.grad(self.loss(group), list(self.weights.values()))
        return dict(zip(self.weights, found, strict=True))

    def cofi(self, samples: Sequence[Sample]) -> Values:
        q = {matrix: torch.zeros_like(weight) for matrix, weight in self.weights.items()}
        starts = range(0, len(samples), 4)
        for start in starts:
            for matrix, gradient in self.gradients(samples[start : start + 4]).items():
                q[matrix] += gradient**2
        return {matrix: total / len(starts) for matrix, total in q.items()}

    def chess(self, samples: Sequence[Sample], seed: str) -> Values:
        q = {matrix: torch.zeros_like(weight) for matrix, weight in self.weights.items()}
        saved = {matrix: weight.data for matrix, weight in self.weights.items()}
        starts = range(0, len(samples), 8)
        for number, start in enumerate(starts):
            group = [sample.cut(512) for sample in samples[start : start + 8]]
            for k in range(4):
                probe = Probe(f"{seed} {number} {k}")
                z = {m: m.stored(probe.draw(m, w), w) for m, w in saved.items()}
                sides = []
                for step in (1e-3, -1e-3):
                    for matrix, weight in self.weights.items():
                        weight.data = saved[matrix] + step * z[matrix]
                    sides.append(self.gradients(group))
                for matrix in q:
                    q[matrix] += z[matrix] * (sides[0][matrix] - sides[1][matrix]) / 2e-3
        for matrix, weight in self.weights.items():
            weight.data = saved[matrix]
        return {matrix: total / (4 * len(starts)) for matrix, total in q.items()}

    @torch.no_grad()
    def log10_ppl(self, windows: Sequence[Sample]) -> float:
        total = sum(self.loss([window]).item() * sum(window.scored) for window in windows)
        return total / sum(sum(window.scored) for window in windows) / math.log(10)


def shift(base: Values, checkpoint: Values) -> float:
    change = size = 0.0
    for matrix, q in base.items():
        before, after = (q.abs() + 1e-5).log(), (checkpoint[matrix].abs() + 1e-5).log()
        change += float((before - after).double().square().sum())
        size += float(before.double().square().sum())
    return 100 * math.sqrt(change / size)
