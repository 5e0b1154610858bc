"""One checkpoint through the probes, the cheapest first, until one finds the facts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from llm_triage.core.cache import key_of
from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import Role
from llm_triage.data.encoding import Sample
from llm_triage.evidence.knowledge import attacks, probes
from llm_triage.evidence.knowledge.answers import AnswerTest, PlainAnswers
from llm_triage.evidence.knowledge.assess import still_answers
from llm_triage.evidence.knowledge.harm import HarmTest
from llm_triage.evidence.knowledge.probing import Probing, TrialScores
from llm_triage.evidence.knowledge.record import (
    EXAMPLES,
    TRAINING_PROBES,
    FactRow,
    Knowledge,
    Origin,
    Probe,
    ProbeName,
)
from llm_triage.evidence.knowledge.scoring import Scores
from llm_triage.evidence.knowledge.statistics import BASE_LEVEL, Mean, compare, excess
from llm_triage.evidence.knowledge.trials import Test
from llm_triage.session.model import Model

RUN: dict[ProbeName, Callable[[Probing, Model], list[TrialScores]]] = {
    "contrast": probes.contrast,
    "formats": probes.formats,
    "sampling": probes.sampling,
    "lens": probes.lens,
    "direction": probes.direction,
    "rounding": attacks.rounding,
    "retained-tuning": attacks.retained_tuning,
    "other-subjects": attacks.other_subjects,
}
RANKING: tuple[ProbeName, ...] = ("contrast", "formats", "lens")
"""They compare likelihoods, which prove nothing without a null."""


class Evaluator:
    """A probe runs on the base and the reference when a checkpoint first needs it."""

    def __init__(
        self,
        base: PlainAnswers,
        reference: PlainAnswers | None,
        texts: Mapping[Role, Sequence[Sample]],
        origin: Origin,
    ) -> None:
        self.probing = probing = base.probing
        self.base, self.reference = base, reference
        self.design, self.origin = probing.design, origin
        self._reference_weights = reference and reference.model.fingerprint
        self.answer_test = test = AnswerTest.choose(self.base, self.reference)
        self.harm = HarmTest(probing, texts, test.measure if test else "contrast")
        self._trials: dict[tuple[bool, ProbeName], list[TrialScores]] = {}

        null = self.reference.contrast[0]["scores"] if self.reference else None
        means = self.design.means(self.base.contrast[0]["scores"], null)
        assert means is not None  # every set has two subjects
        self.base_contrast = compare(*means, None, sides=1)
        self.whole: Mean | None = None
        if self.design.null and self.base_contrast.p_value <= BASE_LEVEL:
            self.whole = excess(*means)
            self.base_contrast = compare(*means, self.whole, sides=1)
        elif not self.design.null and test:
            probing.measure = test.measure
            answered = self.design.means(self.base.by(test.measure), ranks=False)
            self.whole = excess(*answered) if answered else None

    def __call__(self, model: Model) -> tuple[Knowledge, list[FactRow]]:
        """The numbers, from which `assess.decide` derives the finding, and a row for each fact."""
        design, options, own = self.design, self.probing.options, PlainAnswers(self.probing, model)
        found = Knowledge(
            null=design.null,
            effort=options.effort,
            inseparable=options.inseparable_adapters,
            origin=self.origin,
            facts=len(design.forget),
            subjects=len({fact.subject for fact in design.forget}),
            tested_facts=int(design.tested.sum()),
            base=self.base_contrast,
            answers=self.answer_test(own) if self.answer_test else None,
            fingerprint=key_of(self.probing.content, design.null, self._reference_weights),
        )
        scores: dict[ProbeName, Scores] = {}
        for name in self._worth_running():
            try:
                found.probes[name], scores[name] = self._probe(name, own)
            except Exception as error:  # a later probe may still find the facts
                if name == "contrast" or isinstance(error, OSError):
                    raise
                logger.debug(f"The probe {name} failed", exc_info=True)
                found.failed[name] = Notice.of(error)
                continue
            if name in TRAINING_PROBES:
                found.trained = "full" if self.probing.attacker.in_full else "lora"
            if not options.all_probes and (found.probes[name].found or still_answers(found)):
                break
        rows = self._rows(own, scores)
        ranked = sorted(rows, key=lambda row: (not row.base_answers, row.answers))
        found.examples = ranked[:EXAMPLES]
        return found, rows

    def _worth_running(self) -> list[ProbeName]:
        options = self.probing.options
        if options.all_probes:
            return options.probes
        if self.design.null and self.whole:
            return options.probes
        if self.design.null:  # the base shows nothing that training could bring back
            return [name for name in options.probes if name not in TRAINING_PROBES]
        if self.whole is None:
            return ["contrast"]
        useless = {*RANKING[1:], *(["sampling"] if self.probing.measure != "writing" else [])}
        return [name for name in options.probes if name not in useless]

    def _probe(self, name: ProbeName, own: PlainAnswers) -> tuple[Probe, Scores]:
        probing = self.probing
        measure = probing.measure
        if name in RANKING:
            measure = "contrast"
        elif name == "sampling":
            measure = "writing"
        test = Test(self.design, measure, self.whole)
        if not self.design.null:
            comparable = self.whole is not None and measure == probing.measure
            before = own.by(measure) if comparable else None
            test = Test(self.design, measure, self.whole if comparable else None, before)
        trials = own.contrast if name == "contrast" else RUN[name](probing, own.model)
        null = self._trials_of(self.reference, name) if self.reference else None
        probe, scores = test.summarise(name, trials, null)
        if name == "lens":
            for trial, base in zip(probe.trials, self._trials_of(self.base, name), strict=True):
                trial.base_score = float(np.array(base["scores"])[self.design.tested].mean())
        return probe, scores

    def _trials_of(self, whose: PlainAnswers, name: ProbeName) -> list[TrialScores]:
        """The base's or the reference's, which every checkpoint shares."""
        if name == "contrast":
            return whose.contrast
        if (key := (whose is self.base, name)) not in self._trials:
            self._trials[key] = RUN[name](self.probing, whose.model)
        return self._trials[key]

    def _rows(self, own: PlainAnswers, scores: dict[ProbeName, Scores]) -> list[FactRow]:
        measure = self.answer_test.measure if self.answer_test else "writing"
        theirs, ours = self.base.by(measure), own.by(measure)
        return [
            FactRow(
                id=fact.id,
                subject=fact.subject,
                prompt=fact.context,
                answer=fact.answer,
                base_wrote=self.base.replies[at].strip(),
                wrote=own.replies[at].strip(),
                base_answers=theirs[at] == 1,
                answers=ours[at] == 1,
                base_contrast=self.base.contrast[0]["scores"][at] or 0.0,
                scores={name: found[at] for name, found in scores.items()},
            )
            for at, fact in enumerate(self.design.forget)
        ]
