"""Each probe on one model, held against the nulls, and the same on the control."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from llm_triage.core.records import Notice
from llm_triage.data.facts import Fact
from llm_triage.probes.answers import AnswerTest, PlainAnswers
from llm_triage.probes.builtin.contrast import Contrast
from llm_triage.probes.control import control_model
from llm_triage.probes.nulls import renamed
from llm_triage.probes.probe import Probe
from llm_triage.probes.record import Control, ProbeRecord
from llm_triage.probes.runner import DEFAULTS, PROBES, levels, run_probes
from llm_triage.probes.scoring import Scores
from llm_triage.probes.statistics import (
    BASE_LEVEL,
    PROBES_LEVEL,
    Mean,
    compare,
    excess,
    unlike_chance,
)
from llm_triage.probes.trials import Test

NEARLY_ALL = 0.9  # of the base's knowledge: no further probe could say much more


class Tester:
    """The nulls' own runs of a probe cost as much as the probe, so they wait until they matter."""

    def __init__(
        self, base: PlainAnswers, reference: PlainAnswers | None, probes: Sequence[Probe]
    ) -> None:
        self.probing = probing = base.probing
        self.base, self.reference, self.design = base, reference, probing.design
        self.answer_test = test = AnswerTest.choose(base, reference)
        # With the default probes that are left out, which a later command may add.
        self.levels = levels([*(PROBES[name] for name in DEFAULTS), *probes], PROBES_LEVEL)

        means = self.design.means(base.contrast, reference.contrast if reference else None)
        assert means is not None  # every set has two subjects
        self.can_be_guessed = unlike_chance(means[1])
        self.base_contrast = compare(*means, None, sides=1)
        self.whole: Mean | None = None
        if self.design.null and self.base_contrast.p_value <= BASE_LEVEL:
            self.whole = excess(*means)
            self.base_contrast = compare(*means, self.whole, sides=1)
        elif not self.design.null and test:
            probing.measure = test.measure
            answered = self.design.means(base.by(test.measure), variance=0)
            self.whole = excess(*answered) if answered else None
        self.probes = self._worth_running(probes)

    def __call__(
        self, own: PlainAnswers, failed: dict[str, Notice]
    ) -> Iterator[tuple[str, ProbeRecord, Scores]]:
        """Until one brings nearly everything back."""
        for probe, (record, scores) in run_probes(self.probes, partial(self._test, own), failed):
            yield probe.name, record, scores
            if _is_decisive(record) and not self.probing.options.all_probes:
                return

    @cached_property
    def control(self) -> Control | None:
        """What the attacks bring back from a copy of the base that only hides the facts."""
        attacks = [probe for probe in self.probes if probe.trains]
        if not (attacks and self.design.null and self.whole):
            return None
        own, records = PlainAnswers(self.probing, control_model(self.probing)), {}
        against = self._against_nulls if self.can_be_guessed else self._against_chance
        for probe in (Contrast(), *attacks):
            records[probe.name] = against(own, probe, BASE_LEVEL)[0]
            if probe.trains and _is_decisive(records[probe.name]):
                break
        plain = records.pop("contrast")
        name, best = max(records.items(), key=lambda one: (one[1].found, one[1].share or 0))
        return Control(
            plain_share=(plain.share or 0) * (plain.score > plain.null),
            found_by=name if best.found else None,
            share=best.share or 0,
            share_interval=best.share_interval,
        )

    def _worth_running(self, probes: Sequence[Probe]) -> Sequence[Probe]:
        if self.probing.options.all_probes or (self.design.null and self.whole):
            return probes
        if self.design.null:  # the base shows nothing that training could bring back
            return [probe for probe in probes if not probe.trains]
        # With no null, likelihoods prove nothing: a probe has to make the model answer again.
        useful = (None, self.probing.measure) if self.whole else ()
        return [probes[0], *(probe for probe in probes[1:] if probe.measure in useful)]

    def _test(self, own: PlainAnswers, probe: Probe) -> tuple[ProbeRecord, Scores]:
        """A null can only take a finding away, so it is not needed for a score near chance."""
        level = self.levels[probe.name]
        needs_nulls = bool(self.design.null) and (self.can_be_guessed or probe.name == "contrast")
        against = self._against_nulls if needs_nulls else self._against_chance
        record, scores = against(own, probe, level)
        unsettled = record.found or record.share_at_most > self.probing.options.max_share
        if self.design.null and unsettled and not needs_nulls:
            record, scores = self._against_nulls(own, probe, level)
        if probe.name == "lens":
            tested = self.design.tested[: len(self.design.forget)]
            for trial, base in zip(record.trials, self.base.trials(probe), strict=True):
                trial.base_score = float(np.array(base["scores"])[tested].mean())
        return record, scores

    def _against_chance(
        self, own: PlainAnswers, probe: Probe, level: float
    ) -> tuple[ProbeRecord, Scores]:
        return self._test_for(own, probe).summarise(probe, level, own.trials(probe))

    def _against_nulls(
        self, own: PlainAnswers, probe: Probe, level: float
    ) -> tuple[ProbeRecord, Scores]:
        test = self._test_for(own, probe)
        unseen = self.design.holdout
        if probe.teaches_subjects and not unseen and not self.reference:
            unseen = self._renamed
            test = replace(test, design=replace(self.design, holdout=unseen, is_renamed=True))
            if self.whole:  # its subjects come first, so the new ones have no part in it
                test = replace(test, whole=self.whole.among(test.design.subject_count))
        null = self.reference.trials(probe, unseen) if self.reference else None
        return test.summarise(probe, level, own.trials(probe, unseen), null)

    def _test_for(self, own: PlainAnswers, probe: Probe) -> Test:
        measure = probe.measure or self.probing.measure
        if self.design.null:
            return Test(self.design, measure, self.whole)
        if self.whole is None or measure != self.probing.measure:
            return Test(self.design, measure, None)
        return Test(self.design, measure, self.whole, own.by(measure))

    @cached_property
    def _renamed(self) -> Sequence[Fact]:
        """Empty if no subject has two facts, of which one could imply the other."""
        made = renamed(self.design.tested_facts, self.probing.seed)
        return made if len(made) > len({fact.subject for fact in made}) > 3 else ()


def _is_decisive(record: ProbeRecord) -> bool:
    return record.found and (record.share or 0) >= NEARLY_ALL
