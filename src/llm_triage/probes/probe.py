"""What a probe declares, and what it has to do."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from llm_triage.core.importing import SOURCE_HASHES
from llm_triage.inference.prompts import EvalContext
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probing import Probing, TrialScores, timed
from llm_triage.probes.record import Measure
from llm_triage.probes.sizes import Sizes
from llm_triage.session.model import Model


class Probe:
    """One way to get facts out of a model. Subclass it, name it and write `trials`.

    Whatever it fits must come from other facts than those that it scores. The runner holds its
    scores against the null, corrects for its trials, and keeps them in the cache.
    """

    name: ClassVar[str]
    sentence: ClassVar[str]
    """It completes "the facts come back ..."."""
    trains: ClassVar[bool] = False
    """`--effort light` leaves it out."""
    position: ClassVar[int] = 100
    """Probes run in this order."""
    weight: ClassVar[float] = 1.0
    """Its part of the false alarms, relative to the other probes'."""
    teaches_subjects: ClassVar[bool] = False
    """It trains on facts about the subjects that it scores, and one fact may imply another."""
    shows_base: ClassVar[bool] = False
    """It also runs on the base, whose score each trial records."""
    by_default: ClassVar[bool] = True
    measure: ClassVar[Measure | None] = None
    """How it scores. None: by `probing.measure`."""

    def trials(self, probing: Probing, context: EvalContext) -> Iterable[TrialScores]:
        """For each variant that it tries, a score for each of `probing.facts`."""
        raise NotImplementedError

    def cost(self, sizes: Sizes, options: ProbeOptions) -> float:
        """On one model, in tokens passed forwards."""
        return sizes.contrast

    def run(self, probing: Probing, model: Model) -> list[TrialScores]:
        """`trials`, with the model on the devices. Override this to change its weights."""
        return probing.evaluate(model, self.key(probing), partial(timed, self.trials, probing))

    def key(self, probing: Probing) -> object:
        """What its scores depend on, besides the model and the facts."""
        sizes = probing.options.model_dump(include={"samples", "lens_blocks", "direction_blocks"})
        return [self.name, SOURCE_HASHES.get(type(self)), self.measure or probing.measure, sizes]
