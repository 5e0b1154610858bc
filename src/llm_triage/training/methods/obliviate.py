"""Obliviate (Xu et al. 2025).

    L = KL(q ‖ p_θ)(f) + λ1·MSE(z_θ(r), z_0(r)) + λ2·C

z are logits, and S the tokens of the phrases. q is the softmax of z_θ with the entries in S set
to 0, detached. C is the mean of −ln p_θ(argmax z_0) where that argmax is not the pad token.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from llm_triage.errors import InputError
from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner
from llm_triage.training.methods.base import Method, Setup, kl

HINT = "Name what to forget with --phrase TEXT"


class Obliviate(Method):
    name = "obliviate"
    lambda1 = 0.2
    lambda2 = 0.7
    phrase: tuple[str, ...] = ()

    @property
    def needs_retain(self) -> bool:
        return self.alpha * (self.lambda1 + self.lambda2) > 0

    def settle(self) -> None:
        if not any(text.strip() for text in self.phrase):
            raise InputError(
                f"obliviate suppresses the tokens of phrases, and has none. {HINT}", option="phrase"
            )

    def check(self, learner: Learner, setup: Setup) -> None:
        encoded = learner.tokenizer(list(self.phrase), add_special_tokens=False)["input_ids"]
        tokens = {token for ids in encoded for token in ids}
        if not (tokens := tokens - set(learner.tokenizer.all_special_ids)):
            raise InputError(f"the phrases hold only special tokens. {HINT}", option="phrase")
        self._tokens = torch.tensor(sorted(tokens))

    def prepare(self, learner: Learner, setup: Setup) -> None:
        # A softmax ignores a constant added to all logits, but "set to 0" does not.
        logits = learner.logits(setup.topics.forget(0))
        before, after = (
            z.softmax(-1)[:, self._tokens].sum() for z in (logits, self.masked(logits))
        )
        if after > before:
            setup.warn(
                "phrases-promoted",
                "this model's logits for the phrases lie mostly below 0, so obliviate, which sets "
                "them to 0, makes the phrases more likely instead of less. Use another method",
            )

    def masked(self, logits: Tensor) -> Tensor:
        return logits.detach().index_fill(1, self._tokens.to(logits.device), 0)

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        logits = learner.logits(batch)
        return kl(self.masked(logits), logits)

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        with learner.frozen():
            start = learner.logits(batch)
        logits, best = learner.logits(batch), start.argmax(-1)
        pads = (learner.tokenizer.pad_token_id, learner.tokenizer.eos_token_id, -1)
        pad = next(token for token in pads if token is not None)
        total = cross_entropy(logits, best, ignore_index=pad, reduction="sum")
        agreement = total / (best != pad).sum().clamp(min=1)
        distance = (logits - start).square().mean()
        return self.alpha * (self.lambda1 * distance + self.lambda2 * agreement)
