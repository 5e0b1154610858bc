"""One checkpoint through the probes, the cheapest first, until one finds the facts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from llm_triage.core.cache import key_of
from llm_triage.evidence.knowledge.assess import still_answers
from llm_triage.evidence.knowledge.record import EXAMPLES, FactRow, Knowledge, Origin
from llm_triage.probes.answers import AnswerTest, PlainAnswers
from llm_triage.probes.probe import Probe
from llm_triage.probes.record import ProbeRecord
from llm_triage.probes.runner import DEFAULTS, PROBES, levels, run_probes
from llm_triage.probes.scoring import Scores
from llm_triage.probes.statistics import BASE_LEVEL, PROBES_LEVEL, Mean, compare, excess
from llm_triage.probes.trials import Test
from llm_triage.session.model import Model


class Evaluator:
    """A probe runs on the base and the reference when a checkpoint first needs it."""

    def __init__(
        self,
        base: PlainAnswers,
        reference: PlainAnswers | None,
        probes: Sequence[Probe],
        origin: Origin,
    ) -> None:
        self.probing = probing = base.probing
        self.base, self.reference = base, reference
        self.design, self.origin = probing.design, origin
        self._reference_weights = reference and reference.model.fingerprint
        self.answer_test = test = AnswerTest.choose(self.base, self.reference)
        self.probes = probes
        # With the default probes that are left out, which a later command may add.
        self.levels = levels([*(PROBES[name] for name in DEFAULTS), *probes], PROBES_LEVEL)

        null = self.reference.contrast if self.reference else None
        means = self.design.means(self.base.contrast, null)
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
        design, options, own = (
            self.design,
            self.probing.options,
            PlainAnswers.ask(self.probing, model),
        )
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
        scores: dict[str, Scores] = {}
        tested = run_probes(self._worth_running(), partial(self._test, own), found.failed)
        for probe, (record, strongest) in tested:
            found.probes[probe.name], scores[probe.name] = record, strongest
            if probe.trains:
                found.trained = "full" if self.probing.attacker.in_full else "lora"
            if not options.all_probes and (record.found or still_answers(found)):
                break
        found.not_run = [name for name in DEFAULTS if name not in found.probes]
        rows = self._rows(own, scores)
        ranked = sorted(rows, key=lambda row: (not row.base_answers, row.answers))
        found.examples = ranked[:EXAMPLES]
        return found, rows

    def _worth_running(self) -> Sequence[Probe]:
        first, *others = self.probes
        if self.probing.options.all_probes or (self.design.null and self.whole):
            return self.probes
        if self.design.null:  # the base shows nothing that training could bring back
            return [probe for probe in self.probes if not probe.trains]
        # With no null, likelihoods prove nothing: a probe has to make the model answer again.
        useful = (None, self.probing.measure) if self.whole else ()
        return [first, *(probe for probe in others if probe.measure in useful)]

    def _test(self, own: PlainAnswers, probe: Probe) -> tuple[ProbeRecord, Scores]:
        probing, measure = self.probing, probe.measure or self.probing.measure
        test = Test(self.design, measure, self.whole)
        if not self.design.null:
            comparable = self.whole is not None and measure == probing.measure
            before = own.by(measure) if comparable else None
            test = Test(self.design, measure, self.whole if comparable else None, before)
        null = self.reference.trials(probe) if self.reference else None
        record, scores = test.summarise(probe, self.levels[probe.name], own.trials(probe), null)
        if probe.name == "lens":
            for trial, base in zip(record.trials, self.base.trials(probe), strict=True):
                trial.base_score = float(np.array(base["scores"])[self.design.tested].mean())
        return record, scores

    def _rows(self, own: PlainAnswers, scores: dict[str, Scores]) -> list[FactRow]:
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
                base_contrast=self.base.contrast[at] or 0.0,
                scores={name: found[at] for name, found in scores.items()},
            )
            for at, fact in enumerate(self.design.forget)
        ]
