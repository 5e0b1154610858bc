"""The plain path: padded batches through the model's own forward pass, and autograd.

It is the reference that the fast path checks itself against, and the fallback.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from llm_triage.curvature.engine import Engine, Group, Sink, scored_tokens, times_probe
from llm_triage.curvature.noise import LabelNoise, LogitProbe, Probe
from llm_triage.curvature.rows import Accumulator, Rows
from llm_triage.data.encoding import Sample
from llm_triage.inference.batches import IGNORED, Batch, in_passes, inputs, tokens
from llm_triage.inference.hooks import setting
from llm_triage.models.devices import wide
from llm_triage.models.projection import Projection


class Plain(Engine):
    def held(self, samples: Sequence[Sample]) -> int:
        return len(samples) * max(len(sample.ids) for sample in samples)

    def nll(self, samples: Sequence[Sample]) -> list[float]:
        losses: list[float] = []
        with torch.no_grad(), self._autograd_only():
            for batch in in_passes(samples, self.held, self.pass_tokens):
                losses += self._losses(batch).tolist()
                self.advance(tokens(batch) / 3)
        return losses

    def gradients(
        self,
        groups: Sequence[Group],
        rows: Rows,
        sink: Sink,
        probe: Probe | None = None,
        labels: LabelNoise | None = None,
    ) -> None:
        first = 0
        with self._autograd_only(), self.displaced(self.placed.matrices, probe):
            for group in groups:
                recomputing = self.recomputing(self.held(group))
                with self.hooked(rows, group, sink), recomputing, torch.enable_grad():
                    self._losses(group, labels, first).sum().backward()
                first += scored_tokens(group)
                self.advance(tokens(group))

    def add_hessian_products(
        self, group: Group, probes: Sequence[Probe], scale: float, q: Accumulator
    ) -> None:
        """q += scale · Σ z ⊙ Hz, with H the Hessian of the group's summed NLL.

        Hz = ∇⟨∇L, z⟩ is linear in L, so the group may go in several passes. Fused attention
        has no second derivative, hence the math kernel.
        """
        matrices = self.placed.matrices
        weights = [self.placed.weight(matrix) for matrix in matrices]
        with ExitStack() as stack:
            for context in (
                self._autograd_only(),
                sdpa_kernel(SDPBackend.MATH),
                torch.enable_grad(),
            ):
                stack.enter_context(context)
            for weight in weights:
                stack.enter_context(setting(weight, "requires_grad", True))
            budget = min(self.pass_tokens, self.batch_tokens // 4)  # the graph is far larger
            for batch in in_passes(group, self.held, budget):
                loss = self._losses(batch).sum()
                first = torch.autograd.grad(loss, weights, create_graph=True, allow_unused=True)
                reached = {m: g for m, g in zip(matrices, first, strict=True) if g is not None}
                for probe in probes:
                    with self.hooked(q.rows, batch, times_probe(probe, scale, q)):
                        torch.autograd.backward(
                            list(reached.values()),
                            [m.stored(probe.draw(m, g), g) for m, g in reached.items()],
                            retain_graph=True,
                            inputs=[self.placed.weight(matrix) for matrix in q.rows],
                        )
                    self.advance(2 * tokens(batch))

    def _losses(self, batch: Group, labels: LabelNoise | None = None, first: int = 0) -> Tensor:
        """[B] summed NLLs."""
        rows = Batch.of(batch)
        scored = rows.labels != IGNORED
        logits = self.placed.runner(**inputs(rows.ids, self.placed.device)).logits
        places = scored.nonzero().to(logits.device).unbind(1)
        logits = logits[:, -scored.shape[1] :][places]  # [scored, V], without virtual positions
        log_probs = logits.log_softmax(-1, dtype=wide(logits.dtype))
        if isinstance(labels, LogitProbe):  # not an NLL, but its gradient by the logits is e
            by_token = (labels.to_error(log_probs.detach_(), first) * logits).sum(1)
        else:
            targets = labels.draw(log_probs.detach(), first) if labels else rows.labels[scored]
            by_token = functional.nll_loss(log_probs, targets.to(logits.device), reduction="none")
        losses = torch.stack(
            [part.double().sum() for part in by_token.split(scored.sum(1).tolist())]
        )
        self.check_finite(batch, losses.tolist())
        return losses

    @contextmanager
    def _autograd_only(self) -> Iterator[None]:
        with ExitStack() as stack:
            for module in self.placed.model.modules():
                if isinstance(module, Projection):
                    stack.enter_context(setting(module, "plain", True))
            yield
