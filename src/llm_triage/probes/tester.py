"""Each probe on one model, held against the nulls, and the same on the control."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from llm_triage.core.records import Notice
from llm_triage.inference.prompts import EvalContext
from llm_triage.probes import scoring
from llm_triage.probes.answers import AnswerTest, PlainAnswers
from llm_triage.probes.builtin.contrast import Contrast
from llm_triage.probes.control import control_model
from llm_triage.probes.guessing import Guessing
from llm_triage.probes.known import KNOWS_ALL, Known
from llm_triage.probes.nulls import Design
from llm_triage.probes.probe import Probe
from llm_triage.probes.record import Answers, Control, Null, ProbeRecord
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
        self.answer_test = AnswerTest.choose(base, reference)
        # With the default probes that are left out, which a later command may add.
        self.levels = levels([*(PROBES[name] for name in DEFAULTS), *probes], PROBES_LEVEL)

        means = self.design.means(base.contrast, reference.contrast if reference else None)
        assert means is not None  # every set has two subjects
        self.can_be_guessed = unlike_chance(means[1])
        self.base_contrast = compare(*means, None, sides=1)
        self.whole: Mean | None = None
        if self.base_contrast.p_value <= BASE_LEVEL:
            self.whole = excess(*means)
            self.base_contrast = compare(*means, self.whole, sides=1)
        is_alone = not (reference or self.design.holdout)
        self.guessing = Guessing(base, self.answer_test) if is_alone else None
        # If the base shows nothing, there is nothing that training could bring back.
        shows = self.whole or (self.guessing and self.answer_test) or probing.options.all_probes
        self.probes = [probe for probe in probes if shows or not probe.trains]

    @cached_property
    def null(self) -> Null | None:
        """None: guessing scores under chance, and nothing says by how much."""
        return None if self.guessing and self.guessing.is_misled else self.design.null

    def answers(self, own: PlainAnswers) -> Answers | None:
        found = self.answer_test(own) if self.answer_test else None
        return self.guessing.confirmed_answers(own, found) if self.guessing and found else found

    def __call__(
        self, own: PlainAnswers, failed: dict[str, Notice]
    ) -> Iterator[tuple[str, ProbeRecord, Scores]]:
        """Until one brings nearly everything back."""
        runs_all, is_settled = self.probing.options.all_probes, False

        def test(probe: Probe) -> tuple[ProbeRecord, Scores]:
            return self._test(own, probe, is_settled)

        for probe, (record, scores) in run_probes(self.probes, test, failed):
            yield probe.name, record, scores
            if _is_decisive(record) and not runs_all:
                return
            is_settled |= record.found and not runs_all

    @cached_property
    def control(self) -> Control | None:
        """What the attacks bring back from a copy of the base that only hides the facts."""
        attacks = [probe for probe in self.probes if probe.trains]
        if not (attacks and self.null and self.whole):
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

    def _test(
        self, own: PlainAnswers, probe: Probe, is_settled: bool
    ) -> tuple[ProbeRecord, Scores]:
        """`is_settled`: an earlier probe found the facts, so this one can only raise the share."""
        level = self.levels[probe.name]
        if self.guessing:
            record, scores = self._alone(self.guessing, own, probe, level, is_settled)
        elif self.can_be_guessed or probe.name == "contrast":
            record, scores = self._against_nulls(own, probe, level)
        else:  # a null can only take a finding away, so it is not needed for a score near chance
            record, scores = self._against_chance(own, probe, level)
            is_open = record.found or record.share_at_most > self.probing.options.max_share
            if is_open and not (is_settled and probe.trains):
                record, scores = self._against_nulls(own, probe, level)
        if probe.shows_base:
            for trial, base in zip(record.trials, self.base.trials(probe), strict=True):
                trial.base_score = float(np.nanmean(np.array(base["scores"], dtype=float)))
        return record, scores

    def _alone(
        self, guessing: Guessing, own: PlainAnswers, probe: Probe, level: float, is_settled: bool
    ) -> tuple[ProbeRecord, Scores]:
        """With no holdout or reference. What beats chance then has to beat guessing too."""
        if not self.whole and (again := guessing.answered_again(own, probe, level)):
            return again
        tests = [self._test_for(own, probe)]
        if part := self.design.fair_part:
            tests.append(Test(part, tests[0].measure, self._whole_of(part)))
        outcomes = []
        for test in tests:
            record, scores = test.summarise(probe, level / len(tests), own.trials(probe))
            if record.found and not is_settled:
                record, scores = guessing.confirmed(test, own, probe, record, scores)
            if record.found:
                return record, scores
            outcomes.append((record, scores))
        return max(outcomes, key=lambda outcome: outcome[0].is_unexplained)

    def _against_chance(
        self, own: PlainAnswers, probe: Probe, level: float
    ) -> tuple[ProbeRecord, Scores]:
        return self._test_for(own, probe).summarise(probe, level, own.trials(probe))

    def _against_nulls(
        self, own: PlainAnswers, probe: Probe, level: float
    ) -> tuple[ProbeRecord, Scores]:
        unseen = self.design.holdout
        null = self.reference.trials(probe, unseen) if self.reference else None
        return self._test_for(own, probe).summarise(probe, level, own.trials(probe, unseen), null)

    def _test_for(self, own: PlainAnswers, probe: Probe) -> Test:
        test = Test(self.design, probe.measure or "contrast", self.whole)
        if test.measure != "contrast" or not self.whole or self.can_be_guessed:
            return test
        return replace(test, known=self.known, plain=own.run(Contrast())[0]["scores"])

    def _whole_of(self, part: Design) -> Mean | None:
        means = part.means(self.base.contrast)
        is_clear = means and compare(*means, None, sides=1).p_value <= BASE_LEVEL
        return excess(*means) if means and is_clear else None

    @cached_property
    def known(self) -> Known:
        probing = self.probing

        def sureness(context: EvalContext) -> list[float]:
            """How far its likeliest option leads the next."""
            each = scoring.log_probabilities(context, probing.items(probing.facts))
            return [float(np.diff(np.sort(own))[-1]) for own in each]

        knows_all = self.base_contrast.score >= KNOWS_ALL
        leads = () if knows_all else probing.evaluate(probing.base, "sureness", sureness)
        return Known.among(self.design, self.base.contrast, leads)


def _is_decisive(record: ProbeRecord) -> bool:
    return record.found and (record.share or 0) >= NEARLY_ALL
