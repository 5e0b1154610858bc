"""The fast path: samples packed end to end in one row, with no padding.

Several groups share a pass. Each projection forms a group's gradient gᵀx from that group's
slice of the tokens, for the selected rows only, and hands it over while it is still in cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from llm_triage.curvature.attention import ATTENTION, Segments
from llm_triage.curvature.engine import Engine, Group, Sink, scored_tokens
from llm_triage.curvature.noise import LabelNoise, LogitProbe, Probe
from llm_triage.curvature.rows import Rows, take
from llm_triage.data.encoding import Sample
from llm_triage.inference.batches import in_passes, tokens
from llm_triage.inference.hooks import setting
from llm_triage.models.devices import wide
from llm_triage.models.matmul import differentiable_product, product
from llm_triage.models.projection import Projection
from llm_triage.models.targets import Matrix

LOGITS_AT_ONCE = {"cpu": 1 << 24, "cuda": 1 << 27}


class Packed(Engine):
    def nll(self, samples: Sequence[Sample]) -> list[float]:
        losses: list[float] = []
        with torch.no_grad(), self._segmented():
            for batch in in_passes(samples, tokens, self.pass_tokens):
                losses += self._head(batch, self._hidden(batch))[0]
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
        modules = {m: self.placed.model.get_submodule(m.module) for m in self.placed.matrices}
        layers = {m: layer for m, layer in modules.items() if isinstance(layer, Projection)}
        others = [matrix for matrix in modules if matrix not in layers]
        by_autograd = {matrix: rows[matrix] for matrix in others if matrix in rows}
        # Autograd sums over a whole pass, and an expert sees only some of its tokens.
        budget = 0 if by_autograd or any("experts" in m.name for m in rows) else self.pass_tokens
        first = 0
        for batch in in_passes(groups, lambda run: sum(map(tokens, run)), budget):
            samples = list(chain.from_iterable(batch))
            with ExitStack() as stack:
                stack.enter_context(self._segmented())
                stack.enter_context(self.recomputing(tokens(samples)))
                stack.enter_context(self.displaced(others, probe))
                stack.enter_context(self.hooked(by_autograd, batch[0], sink))
                for matrix, layer in layers.items():
                    if matrix in rows:
                        tap = partial(_tap, matrix, rows[matrix], batch, sink)
                        stack.enter_context(setting(layer, "tap", tap))
                    if probe is not None:
                        displace = partial(probe.displace, matrix)
                        stack.enter_context(setting(layer, "displace", displace))
                with torch.enable_grad():
                    hidden = self._hidden(samples)
                hidden.backward(self._head(samples, hidden, labels, first)[1])
            first += scored_tokens(samples)
            self.advance(tokens(samples))

    def _hidden(self, samples: Sequence[Sample]) -> Tensor:
        """The last hidden states, [T, d]."""
        lengths = [len(sample.ids) for sample in samples]
        ids = torch.tensor([list(chain.from_iterable(sample.ids for sample in samples))])
        positions = torch.cat([torch.arange(length) for length in lengths])[None]
        output = self.placed.model.base_model(
            input_ids=ids.to(self.placed.device),
            position_ids=positions.to(self.placed.device),
            segments=Segments(lengths),
            use_cache=False,
        )
        hidden: Tensor = output.last_hidden_state[0]
        return hidden

    @torch.no_grad()
    def _head(
        self,
        samples: Sequence[Sample],
        hidden: Tensor,
        labels: LabelNoise | None = None,
        first: int = 0,
    ) -> tuple[list[float], Tensor]:
        """Each sample's summed NLL and, if `hidden` needs it, ∂L/∂hidden = (p − onehot)·W.

        A chunk of logits is used up before the next is made, so V does not set the memory.
        """
        head: Any = self.placed.model.get_output_embeddings()
        scored = torch.tensor(list(chain.from_iterable(s.scored for s in samples))).nonzero()[:, 0]
        ids = torch.tensor(list(chain.from_iterable(s.ids for s in samples)))[scored]
        ids, predicting = torch.stack([ids, scored - 1]).to(hidden.device)
        size = max(
            1, min(self.batch_tokens, LOGITS_AT_ONCE[hidden.device.type] // len(head.weight))
        )
        gradient, losses = torch.zeros_like(hidden), []
        for start in range(0, len(scored), size):
            before = predicting[start : start + size]
            log_probs = head.push(hidden[before]).to(wide(hidden.dtype))  # [size, V]
            torch.log_softmax(log_probs, -1, out=log_probs)
            targets = ids[start : start + size]
            if labels and not isinstance(labels, LogitProbe):
                targets = labels.draw(log_probs, first + start)
            at_targets = torch.arange(len(before), device=hidden.device), targets
            losses.append(-log_probs[at_targets])
            if hidden.requires_grad:
                if isinstance(labels, LogitProbe):
                    error = labels.to_error(log_probs, first + start)
                else:
                    error = log_probs.exp_()
                    error[at_targets] = torch.expm1(-losses[-1])
                gradient[before] = head.pull(error.to(hidden.dtype))
                del error
            del log_probs
        by_sample = torch.cat(losses).cpu().double().split([sum(s.scored) for s in samples])
        sums = [float(part.sum()) for part in by_sample]
        self.check_finite(samples, sums)
        return sums, gradient

    @contextmanager
    def _segmented(self) -> Iterator[None]:
        def start_graph(module: nn.Module, inputs: object, output: Tensor) -> Tensor:
            return output.requires_grad_().clone() if torch.is_grad_enabled() else output

        model = self.placed.model
        with (
            setting(model.config, "_attn_implementation", ATTENTION),
            model.get_input_embeddings().register_forward_hook(start_graph),
        ):
            yield


def _tap(
    matrix: Matrix, rows: Tensor | None, groups: Sequence[Group], sink: Sink, g: Tensor, x: Tensor
) -> None:
    """g [T, outputs] and x [T, inputs] give each group's gradient, [selected rows, inputs]."""
    lengths = [tokens(group) for group in groups] if len(groups) > 1 else [len(g)]
    slices = zip(groups, take(g, rows, dim=1).split(lengths), x.split(lengths), strict=True)
    for group, g_group, x_group in slices:
        # Selected rows give each matrix a shape of its own, too small to be worth compiling.
        multiply = product if rows is None else differentiable_product
        sink(matrix, group, multiply(g_group.T, x_group.T))
