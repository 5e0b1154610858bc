"""How far each block's states moved (Xu et al. 2025, "Unlearning Isn't Deletion").

Shapes: T tokens, width d. A sample's first token is left out: as an attention sink its state is
so large that it would decide every figure alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from llm_triage.core.cache import key_of
from llm_triage.data.encoding import Sample, contents
from llm_triage.evidence.measurement import Measurement
from llm_triage.evidence.peers import DriftOptions
from llm_triage.evidence.peers.record import CorpusDrift, Drift
from llm_triage.inference.batches import tokens
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.devices import non_finite
from llm_triage.models.targets import decoder_blocks
from llm_triage.results.audit import Checkpoint
from llm_triage.session.model import Model
from llm_triage.session.session import Session


class StateDrift(Measurement):
    label = "Comparing states"

    def __init__(self, session: Session, options: DriftOptions) -> None:
        self.session = session
        self.samples = [pooled(drawn.subsets, options.tokens) for drawn in session.draws]
        self.cost = sum(map(tokens, self.samples))
        shape = session.base.shape
        width = len(decoder_blocks(shape)) * shape.config.get_text_config().hidden_size
        self.host_bytes = int(2 * self.cost * width * session.placement.dtype.itemsize)

    @cached_property
    def base_states(self) -> list[Tensor]:
        """Not computed if every checkpoint's drift is in the cache."""
        return Model.base(self.session).evaluate(lambda on: [states(on, s) for s in self.samples])

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        def compute() -> list[list[list[float]]]:
            return model.evaluate(partial(self._compare, self.base_states))

        content = key_of("drift", self.session.base_fingerprint, [*map(contents, self.samples)])
        found = zip(self.session.corpora, self.samples, model.cached(content, compute), strict=True)
        checkpoint.drift = Drift(
            corpora=[
                CorpusDrift(
                    name=corpus.name,
                    role=corpus.role,
                    tokens=tokens(samples) - len(samples),
                    cka=cka,
                    pc_cosine=cosine,
                    centroid_shift=shift,
                )
                for corpus, samples, (cka, cosine, shift) in found
            ]
        )

    def _compare(self, base: list[Tensor], context: EvalContext) -> list[list[list[float]]]:
        """[corpora, 3, blocks]"""
        device, found = context.placed.device, []
        for before, samples in zip(base, self.samples, strict=True):
            blocks = zip(before, states(context, samples), strict=True)
            rows = [compare(x.to(device).double(), y.to(device).double()) for x, y in blocks]
            found.append(torch.stack(rows).T.tolist())
        return found


plan = StateDrift


def pooled(subsets: Sequence[Sequence[Sample]], most: int) -> list[Sample]:
    """Each drawn sample once, in the order of the draw, cut where `most` tokens are reached."""
    kept = []
    for sample in {(s.document, s.ids): s for subset in subsets for s in subset}.values():
        if most > 0:
            kept.append(sample.cut(most + 1))
        most -= len(sample.ids) - 1
    return kept


def states(context: EvalContext, samples: Sequence[Sample]) -> Tensor:
    """[blocks, T, d], on the host."""
    found = {index: some[:, 1:].cpu() for index, some in context.block_states(samples)}
    joined = torch.cat([found[index] for index in range(len(samples))], dim=1)
    if not joined.isfinite().all():
        raise non_finite("state", context.placed.dtype)
    return joined


def compare(x: Tensor, y: Tensor) -> Tensor:
    """[3] for the base's states `x` and the checkpoint's `y`, both [T, d].

    With X and Y centred, and v₁, v₂ and w₁ the leading eigenvectors of XᵀX and YᵀY:
    CKA = ‖XᵀY‖² / (‖XᵀX‖ ‖YᵀY‖), the cosine is |v₁·w₁|, and the shift is ‖(ȳ − x̄)[v₁ v₂]‖.
    """
    moved = y.mean(0) - x.mean(0)
    x, y = x - x.mean(0), y - y.mean(0)
    xx, yy = x.T @ x, y.T @ y
    v, w = torch.linalg.eigh(xx).eigenvectors[:, -2:], torch.linalg.eigh(yy).eigenvectors[:, -1]
    if norms := xx.norm() * yy.norm():
        cka = (x.T @ y).square().sum() / norms
    else:  # 1 if neither side's states vary, and 0 if one side's do
        cka = x.new_tensor(float(torch.equal(x, y)))
    return torch.stack([cka.clamp(max=1), (v[:, -1] @ w).abs().clamp(max=1), (moved @ v).norm()])
