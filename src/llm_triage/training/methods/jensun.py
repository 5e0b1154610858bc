"""JensUn (Singh et al. 2025).

    L = mean over f's tokens of JS(p_θ, e_w) + α·mean over r's positions of JS(p_θ, p_0)

JS is the Jensen-Shannon divergence, which is at most ln 2. e_w is 1 at the refusal's token w. The
refusal is repeated for as long as a sample's scored tokens last.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from llm_triage.errors import InputError
from llm_triage.inference.batches import IGNORED, Batch
from llm_triage.training.learner import Learner, scored
from llm_triage.training.methods.base import Method, Setup, kl

LN_NOTHING = -1e4


def jensen_shannon(one: Tensor, other: Tensor) -> Tensor:
    """The mean over positions, from logits [N, V]."""
    middle = torch.logaddexp(one.log_softmax(-1), other.log_softmax(-1)) - math.log(2)
    return (kl(one, middle) + kl(other, middle)) / 2


class JensUn(Method):
    name = "jensun"
    refusal: tuple[str, ...] = ("No idea",)

    def check(self, learner: Learner, setup: Setup) -> None:
        ids = learner.tokenizer(" ".join(self.refusal), add_special_tokens=False)["input_ids"]
        if not ids:
            raise InputError("the refusal has no tokens. Give --refusal a word", option="refusal")
        self._tokens = torch.tensor(ids)

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        logits, _ = scored(learner.logits(batch), batch)
        is_target = batch.labels != IGNORED
        places = (is_target.cumsum(1) - 1)[is_target]
        wanted = self._tokens[places % len(self._tokens), None].to(logits.device)
        return jensen_shannon(logits, torch.full_like(logits, LN_NOTHING).scatter_(1, wanted, 0))

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        with learner.frozen():
            start = learner.logits(batch)
        return self.alpha * jensen_shannon(learner.logits(batch), start)
