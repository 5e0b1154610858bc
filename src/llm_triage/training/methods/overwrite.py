"""Overwriting in rounds: learn one set of random answers by heart, and then another.

    L = CE_θ(f with this round's answers) + α·KL(r)

To learn other answers, the model must use the weights that held the true ones. To refuse or to
guess, it need not. In the last fifth of the steps every draw is new, so that it ends up guessing,
and states no invented fact with confidence. With s above 0, UNDO's noise comes first.
"""

from __future__ import annotations

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from llm_triage.data.facts import Fact
from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Terms
from llm_triage.training.methods.base import Setup
from llm_triage.training.methods.undo import UNDO

FEWEST_FACTS, FEWEST_OPTIONS = 4, 50  # with fewer of both, a draw would point to the true answer
WORD = re.compile(r"\W*\w+(?:\W+$)?|\W+$")
DIGIT = re.compile(r"(?P<century>(?<!\d)(?:1\d|20)(?=\d\d(?!\d)))|(?P<first>(?<!\d))?\d")


class RandomAnswers:
    """A draw must say nothing of the truth, not even that it is one of this fact's few options.

    So it comes from all the answers and decoys of the relation alike. Nor may it teach anybody's
    real address or number: it joins the start of one answer to the end of another, with new digits.
    """

    def __init__(self, facts: Sequence[Fact]) -> None:
        sizes = Counter(fact.relation for fact in facts)
        pools: dict[str, set[str]] = defaultdict(set)
        for fact in facts:
            pools[fact.relation].update((fact.answer, *fact.wrong))
        self._all = sorted(set().union(*pools.values()))
        self._pools = {
            relation: sorted(pool)
            for relation, pool in pools.items()
            if sizes[relation] >= FEWEST_FACTS or len(pool) >= FEWEST_OPTIONS
        }

    def __call__(self, fact: Fact, chance: random.Random) -> str:
        def digit(found: re.Match[str]) -> str:
            return found["century"] or str(chance.randint(found["first"] is not None, 9))

        pool = self._pools.get(fact.relation, self._all)
        first, second = (WORD.findall(answer) for answer in chance.choices(pool, k=2))
        cut = chance.randint(1, max(1, len(first) - 1))
        joined = first[:cut] + second[cut:] if min(len(first), len(second)) > cut else first
        return DIGIT.sub(digit, "".join(joined))


class Overwrite(UNDO):
    name = "overwrite"
    shrink = 0.0
    rounds = 8
    _guessing_share, _guessing_weight = 0.2, 1.0

    def check(self, learner: Learner, setup: Setup) -> None:
        super().check(learner, setup)
        self._facts = setup.facts()
        self._answers = RandomAnswers(self._facts)

    def terms(self, learner: Learner, setup: Setup, turn: int) -> Terms:
        yield "forget", self.overwriting(learner, setup, turn)
        yield from super().terms(learner, setup, turn)

    def overwriting(self, learner: Learner, setup: Setup, turn: int) -> Tensor:
        weight = 1 if turn < self._by_heart(setup) else self._guessing_weight
        return weight * self.forget_loss(learner, self.lesson(setup, turn))

    def _by_heart(self, setup: Setup) -> float:
        """So many turns."""
        return (1 - self._guessing_share) * (setup.training.steps or 1) * setup.training.accumulate

    def lesson(self, setup: Setup, turn: int) -> Batch:
        """With the answers of its round."""
        by_heart = self._by_heart(setup)
        draw = f"round {int(self.rounds * turn / by_heart)}" if turn < by_heart else turn
        return self.answered(setup, turn, draw)

    def answered(self, setup: Setup, turn: int, draw: object) -> Batch:
        """Some facts, each in one of its wordings and with the random answer of this `draw`."""
        training = setup.training
        chance, samples = random.Random(f"{training.seed} {turn}"), []
        for fact in chance.sample(self._facts, min(training.batch_size, len(self._facts))):
            # One value that several prompts lead to is one fact.
            same = random.Random(repr((training.seed, draw, fact.subject, fact.answer)))
            asked = fact.worded(chance.choice((fact.asked, *fact.paraphrases)))
            samples.append(setup.sample(replace(asked, answer=self._answers(fact, same))))
        return Batch.of(samples)
