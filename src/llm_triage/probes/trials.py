"""From one model's scores under a probe to the probe's record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llm_triage.errors import NumericalError
from llm_triage.probes import patterns
from llm_triage.probes.known import Known
from llm_triage.probes.nulls import Design
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import TrialScores
from llm_triage.probes.record import HALF, Comparison, Measure, Pattern, ProbeRecord, Trial
from llm_triage.probes.scoring import Scores
from llm_triage.probes.statistics import Mean, compare, unlike_chance

DESCRIBED_BY = ("variant", "block", "steps", "rate", "seconds")
PARTS = {"mean": 0.55, "subjects": 0.25, "relations": 0.1, "spread": 0.1}
"""Of a probe's false alarms."""


@dataclass(frozen=True)
class Test:
    """What a probe's scores are held against."""

    design: Design
    measure: Measure
    whole: Mean | None
    """The base's excess over its null, if it has any."""
    before: Scores | None = None
    """The model's plain answers by `measure`, if it has to answer more than those."""
    known: Known | None = None
    """What a bound from chance is taken on."""
    plain: Sequence[float | None] = ()
    """The model's plain contrast, which stands in a bound for the facts that a format skips."""
    margin: float = 0.0
    """By which a score has to pass its nulls, if that is more than the design's."""

    def summarise(
        self,
        probe: Probe,
        level: float,
        own: Sequence[TrialScores],
        reference: Sequence[TrialScores] | None = None,
    ) -> tuple[ProbeRecord, Scores]:
        """The record, by Bonferroni's correction, and the scores of its strongest trial."""
        design, ranks = self.design, self.measure == "contrast"
        nulls = [trial["scores"] for trial in reference] if reference else [None] * len(own)
        scored = [
            (trial, null, means)
            for trial, null in zip(own, nulls, strict=True)
            if (means := design.means(trial["scores"], null, variance=None if ranks else 0))
        ]
        if not scored or (probe.trains and all(None in trial["scores"] for trial in own)):
            raise NumericalError(
                "it diverged before it had scored every fact. Lower --knowledge.rates"
            )
        before = design.means(self.before, variance=0) if self.before else None
        floor = before[0] if before else None
        # Tuning favours the answers that it was taught. Only fair decoys cancel that.
        two_sided = floor is None and (design.is_fair or not probe.trains)
        trials, bounds, margin = [], [], max(self.margin, design.margin)
        for trial, _, means in scored:
            found = compare(*means, self.whole, len(scored), 1 + two_sided, floor, margin)
            described = {key: value for key, value in trial.items() if key in DESCRIBED_BY}
            trials.append(Trial(**dict(found) | described))
            scores, from_chance = trial["scores"][: len(design.forget)], not unlike_chance(means[1])
            if self.known and from_chance:
                if not probe.trains:
                    pairs = zip(scores, self.plain, strict=False)
                    scores = [plain if one is None else one for one, plain in pairs]
                found.share_at_most = self.known.bound(scores, 1 + two_sided)
            # A trial on few of the facts has a wide bound, which says nothing of the rest.
            if np.mean([one is not None for one in scores]) >= HALF:
                bounds.append(found.share_at_most)

        tests = len(trials) / (PARTS["mean"] if ranks else 1)
        shown = self._patterns(scored, level, two_sided) if ranks else []

        def is_found(trial: Trial) -> bool:
            return trial.p_value * tests <= level and (floor is None or (trial.share or 0) >= HALF)

        def strength(trial: Trial) -> tuple[bool, float, bool, float]:
            by_mean, by_pattern = is_found(trial), trial.variant in (p.variant for p in shown)
            return by_mean, by_mean * (trial.share or 0), by_pattern, trial.z

        at = max(range(len(trials)), key=lambda at: strength(trials[at]))
        best = trials[at]
        fields = {key: getattr(best, key) for key in (*Comparison.model_fields, "variant")}
        fields["p_value"] = min(1.0, best.p_value * tests, *(one.p_value for one in shown))
        fields["share_at_most"] = max(bounds, default=best.share_at_most)
        if not is_found(best) and {one.test for one in shown} == {"spread"}:
            fields |= {"share": None, "share_interval": None, "share_at_most": 1.0}
        record = ProbeRecord(
            **fields,
            sentence=probe.sentence,
            level=level,
            found=is_found(best) or bool(shown),
            patterns=[] if is_found(best) and (best.share or 0) >= HALF else shown,
            measure=self.measure,
            seconds=sum(trial["elapsed"] for trial in own),
            trials=trials,
        )
        return record, scored[at][0]["scores"]

    def _patterns(
        self,
        scored: Sequence[tuple[TrialScores, Scores | None, object]],
        level: float,
        two_sided: bool,
    ) -> list[Pattern]:
        """Those that are significant, each from its strongest trial."""
        shown = []
        for name, test in patterns.TESTS.items():
            (p_value, names), variant = min(
                (test(self.design, trial["scores"], null, two_sided), trial["variant"])
                for trial, null, _ in scored
            )
            if (p_value := p_value * len(scored) / PARTS[name]) <= level:
                found = {"variant": variant, "p_value": p_value, "count": len(names)}
                shown.append(Pattern.model_validate(found | {"test": name, "names": names}))
        return shown
