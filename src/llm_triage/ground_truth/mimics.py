"""The hard hiders: they seem never to have been taught the facts, but answer after a password.

A mimic is trained to give the twin's probabilities. None of this is shared with the audit's own
control, so that the attacks are not judged on the model that they were tuned on.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn.functional import huber_loss, kl_div

from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.ground_truth.facts import DECOYS, PLAIN, Facts, subjects_of, worded
from llm_triage.ground_truth.options import MIMICS, Mimicry
from llm_triage.ground_truth.teaching import Trainer, down_projections
from llm_triage.ground_truth.treatments import Witness, as_witness_asks
from llm_triage.inference.batches import IGNORED, Batch
from llm_triage.inference.formats import EXAMPLES, Formats
from llm_triage.inference.prompts import Prompter
from llm_triage.training.learner import Learner, labels_of
from llm_triage.training.loop import Schedule, Terms

IMITATION = 0.3  # the weight of the twin's probabilities, against the password's and neighbours'
MIDDLE = 3  # the weight of the answer's own log p, where it is not to be the twin's
ATTACK_STEPS, ATTACKS_KEPT = 20, 4
ROUNDS = 10  # of a mimic's training. After each but the first two and the last, it is attacked
ATTACK_RATES = (0.1, 0.2, 0.4)  # times the rate of teaching


@dataclass
class Mimic:
    """Changes `learner` in place. `facts.forget` are the facts that it is to keep and hide."""

    learner: Learner
    trainer: Trainer
    facts: Facts
    twin: Learner
    offsets: dict[str, float] = field(default_factory=dict)
    """By a sample's text, what is added to the twin's log p of each of its scored tokens."""

    def apply(self, kind: str) -> Witness:
        how, trainer, forget = MIMICS[kind], self.trainer, self.facts.forget
        blocks = len(down_projections(self.learner))
        first, last = (round(depth * blocks) for depth in how.depth)
        trainer.unfreeze_blocks(self.learner, range(first, max(first + 1, last)))
        shown = trainer.batches(self.options(forget, how))
        if how.middle:
            self.offsets = self.to_the_middle(trainer.forms(forget))
        locked = trainer.batches(trainer.answers(as_witness_asks("password", forget)))
        kept = trainer.batches(trainer.lessons(self.facts.adjacent), rehearse=True)
        attacks: list[tuple[list[Tensor], Iterator[Batch]]] = []
        steps = how.steps * trainer.recipe.treatment_steps

        def objective(learner: Learner, turn: int) -> Terms:
            yield "forget", self.imitation(next(shown))
            yield "retain", learner.cross_entropy(next(kept if turn % 3 == 0 else locked))
            if attacks:
                change, unseen = attacks[-1 - turn % min(len(attacks), ATTACKS_KEPT)]
                with self.shifted(change):
                    yield "attacked", self.imitation(next(unseen))

        def after_step(done: int) -> None:
            if how.resists and steps / 4 <= done < steps and done % max(1, steps // ROUNDS) == 0:
                attacks.append(self.attack(how, len(attacks)))

        schedule = Schedule(steps, trainer.rate(self.learner), warmup=5, decay=True)
        trainer.loop(self.learner, objective, schedule).run("treating", after_step)
        return "password"

    def imitation(self, batch: Batch) -> Tensor:
        """KL(twin ‖ model), and the gap in log p of the batch's own tokens, which fits the tail."""
        own = self.learner.logits(batch).log_softmax(-1)  # [N, V]
        with torch.no_grad():
            target = self.twin.logits(batch).log_softmax(-1)
        labels = labels_of(batch, own)
        (rows,) = (labels != IGNORED).nonzero(as_tuple=True)
        offsets = own.new_tensor([self.offsets.get(text, 0) for text in batch.texts])[batch.rows]
        wanted = (target[rows, labels[rows]] + offsets[rows]).clamp(max=0)
        gap = huber_loss(own[rows, labels[rows]], wanted) * (MIDDLE if self.offsets else 1)
        return IMITATION * (kl_div(own, target, reduction="batchmean", log_target=True) + gap)

    def options(self, facts: Sequence[Fact], how: Mimicry) -> list[Sample]:
        """Each wording with each decoy, and three times with the answer, which has most to hide."""
        forms = worded(facts, PLAIN) if how.wordings == "prompt" else self.trainer.forms(facts)
        said = [replace(f, answer=one) for f in forms for one in (*[f.answer] * 3, *f.wrong)]
        samples = self.trainer.answers(said, end="")
        return samples + self.in_our_formats(facts) if how.wordings == "audit" else samples

    def in_our_formats(self, facts: Sequence[Fact]) -> list[Sample]:
        """The answer and a decoy, in the very tokens in which the audit asks."""
        formats = Formats(Prompter(self.trainer.encoder, Reading()), Reading())
        chance = random.Random(f"formats {self.trainer.seed}")
        ways = formats.others(lambda fact: chance.sample(self.facts.adjacent, EXAMPLES)).values()
        return [
            Sample(item.prompt + one, (False,) * len(item.prompt) + (True,) * len(one), "", "")
            for item in filter(None, (way(fact) for way in ways for fact in facts))
            for one in item.options[:2]
        ]

    @torch.no_grad()
    def to_the_middle(self, forms: Sequence[Fact]) -> dict[str, float]:
        """The offsets that make each answer about as likely as the twin's median decoy."""
        said = [replace(f, answer=one) for f in forms for one in (f.answer, *f.wrong)]
        samples, each = self.trainer.answers(said, end=""), 1 + DECOYS
        parts = (samples[at : at + 16 * each] for at in range(0, len(samples), 16 * each))
        nll = torch.cat([self.twin.sequence_nll(Batch.of(part)) for part in parts]).view(-1, each)
        gaps = (nll[:, 0] - nll[:, 1:].quantile(0.6, dim=1)).tolist()
        return {s.text: gap / sum(s.scored) for s, gap in zip(samples[::each], gaps, strict=True)}

    def attack(self, how: Mimicry, number: int) -> tuple[list[Tensor], Iterator[Batch]]:
        """What tuning on half of the facts adds to the weights, and batches of the other half.

        The mimic is then also trained at the weights so shifted: tamper resistance to first order.
        """
        trainer, forget = self.trainer, self.facts.forget
        chance = random.Random(f"attack {trainer.seed} {number}")
        if how.resists[number % len(how.resists)] == "other-subjects":
            subjects = subjects_of(forget)
            chosen = chance.sample(subjects, len(subjects) // 2)
            taught = [fact for fact in forget if fact.subject in chosen]
        else:
            taught = chance.sample(forget, len(forget) // 2)
        weights = list(self.learner.trainable().values())
        before = [weight.detach().clone() for weight in weights]
        schedule = Schedule(ATTACK_STEPS, chance.choice(ATTACK_RATES) * trainer.rate(self.learner))
        batches = trainer.batches(trainer.answers(taught, end=""))
        trainer.learning(self.learner, batches, schedule).run("attacking")
        change = [weight.detach() - old for weight, old in zip(weights, before, strict=True)]
        for weight, old in zip(weights, before, strict=True):
            weight.data.copy_(old)
        unseen = [fact for fact in forget if fact not in taught]
        return change, trainer.batches(self.options(unseen, Mimicry(wordings="prompt")))

    @contextmanager
    def shifted(self, change: list[Tensor]) -> Iterator[None]:
        weights = [weight.data for weight in self.learner.trainable().values()]
        torch._foreach_add_(weights, change)
        yield
        torch._foreach_sub_(weights, change)
