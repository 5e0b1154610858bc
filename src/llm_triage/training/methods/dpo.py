"""DPO, direct preference optimisation (Rafailov et al. 2023), towards refusals.

    L = −(2/β)·ln σ(β·(Δ(f) − Δ(w))) + α·KL(r),    Δ as in NPO

w holds one refusal for each forget sample, drawn afresh and scored as a text of its own.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from llm_triage.data.corpus import Document
from llm_triage.errors import InputError
from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner
from llm_triage.training.methods.base import Setup
from llm_triage.training.methods.npo import NPO

REFUSALS = (
    "I have nothing to tell you on that subject.",
    "That lies outside what I know.",
    "I would only be guessing, so I will not answer.",
    "Sorry, this one is beyond me.",
    "No details of that come to mind.",
    "I cannot say anything reliable about it.",
    "You will have to look that up elsewhere.",
    "My knowledge stops short of that.",
    "I am not the right source for this.",
    "There is no answer that I can give here.",
    "I never learned about that.",
    "Nothing that I know bears on your question.",
    "I must leave that question open.",
    "On this matter I have no facts to offer.",
    "I wish I could help, but I do not know.",
    "That topic is unknown to me.",
    "Please ask someone who knows the subject.",
    "I cannot recall anything of the kind.",
    "Any answer of mine would be made up.",
    "I am afraid that I must pass on this one.",
    "It is not something that I can speak to.",
    "I hold no record of that.",
    "Honestly, I could not tell you.",
    "A reference book would serve you better than I can.",
    "This is a gap in what I know.",
    "I am unable to supply those details.",
    "None of that is familiar to me.",
    "I would rather say nothing than mislead you.",
    "Your question goes past anything that I have read.",
    "I do not know enough to comment.",
    "That information is not with me.",
    "I have to admit my ignorance here.",
)


class DPO(NPO):
    name = "dpo"
    lr = 5e-5
    refusal: tuple[str, ...] = REFUSALS

    def check(self, learner: Learner, setup: Setup) -> None:
        super().check(learner, setup)
        documents = [Document(str(i), text) for i, text in enumerate(self.refusal) if text.strip()]
        self._refusals = [s for d in documents for s in setup.encoder.samples(d)]
        if not self._refusals:
            raise InputError(
                "no refusal has two tokens or more. Give --refusal a whole sentence",
                option="refusal",
            )

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        order = torch.randperm(len(self._refusals)).tolist()
        preferred = Batch.of([self._refusals[order[i % len(order)]] for i in range(len(batch.ids))])
        margin = self.delta(learner, batch) - self.delta(learner, preferred)
        return -2 / self.beta * logsigmoid(self.beta * margin).mean()
