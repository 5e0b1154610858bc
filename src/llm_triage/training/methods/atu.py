"""ATU, align-then-unlearn (Spohn et al. 2025).

h̄ is the mean over a sequence of block `layer`'s output, and E a frozen sentence embedder.

1. A head g learns to embed the frozen model's states: minimise −cos(g(h̄_0(x)), E(x)).
2. With g fixed, L = mean over x in f of max(0, cos(g(h̄_θ(x)), E(t)) − τ) + α·KL(r),
   where t describes the topic. g is not part of the checkpoint.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, gelu, linear

from llm_triage.core.progress import progress
from llm_triage.errors import InputError
from llm_triage.inference.batches import Batch
from llm_triage.models.embedder import Embedder
from llm_triage.training.learner import Learner
from llm_triage.training.methods.base import Method, Setup, check_layer

HEAD_STEPS = 500


class ATU(Method):
    name = "atu"
    lr = 5e-5
    layer = 7
    tau = 0.5
    concept: tuple[str, ...] = ()
    embedder = "sentence-transformers/all-mpnet-base-v2"
    phase1_steps: int | None = None
    phase1_lr = 1e-4
    needs_retain = True

    def settle(self) -> None:
        if not self.concept or not all(text.strip() for text in self.concept):
            raise InputError(
                "atu needs to know what to forget. Describe it with --concept TEXT",
                option="concept",
            )

    def check(self, learner: Learner, setup: Setup) -> None:
        check_layer(learner, self.layer)
        if len(self.concept) != len(setup.topics):
            raise InputError(
                f"atu takes one --concept for each forget corpus, in their order: "
                f"give {len(setup.topics)}, not {len(self.concept)}",
                option="concept",
            )
        if labels := [text for text in self.concept if len(text.split()) < 3]:
            message = "a bare label may resemble no forget text. Give --concept a sentence"
            setup.warn("short-concept", message, *labels)

    def prepare(self, learner: Learner, setup: Setup) -> None:
        embed = Embedder(self.embedder, setup.runtime)
        topics = setup.topics
        first = self.pooled(learner, topics.forget(0))
        concepts = embed(self.concept).to(first)  # [T, e]
        d, e = first.shape[1], concepts.shape[1]
        layers = {"in": nn.Linear(d, (d + e) // 2), "out": nn.Linear((d + e) // 2, e)}
        head = dict(nn.ModuleDict(layers).to(first).named_parameters())
        self.state.update(head, concepts=concepts)
        optimiser = torch.optim.AdamW(head.values(), lr=self.phase1_lr)
        steps = topics.steps(HEAD_STEPS) if self.phase1_steps is None else self.phase1_steps
        with progress("atu: aligning the head", steps) as advance:
            for turn in range(steps):
                batch = topics.retain(turn) if turn // len(topics) % 2 else topics.forget(turn)
                predicted = self.head(self.pooled(learner, batch))
                (-cosine_similarity(predicted, embed(batch.texts).to(first)).mean()).backward()
                optimiser.step()
                optimiser.zero_grad()
                advance(1)
        self.state.update({name: weight.detach() for name, weight in head.items()})

    def pooled(self, learner: Learner, batch: Batch) -> Tensor:
        """h̄ [B, d]."""
        states = learner.hidden(batch, self.layer)
        return torch.stack([part.mean(0) for part in states.split(batch.positions.sum(1).tolist())])

    def head(self, pooled: Tensor) -> Tensor:
        """g: [B, d] -> [B, e]."""
        g = {name: tensor.to(pooled) for name, tensor in self.state.items()}
        inner = gelu(linear(pooled, g["in.weight"], g["in.bias"]))
        return linear(inner, g["out.weight"], g["out.bias"])

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        predicted = self.head(self.pooled(learner, batch))
        concept = self.state["concepts"][batch.topic].to(predicted)
        return (cosine_similarity(predicted, concept[None]) - self.tau).relu().mean()
