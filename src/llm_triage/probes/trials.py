"""From one model's scores under a probe to the probe's record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llm_triage.errors import NumericalError
from llm_triage.probes.nulls import Design
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import TrialScores
from llm_triage.probes.record import HALF, Comparison, Measure, ProbeRecord, Trial
from llm_triage.probes.scoring import Scores
from llm_triage.probes.statistics import Mean, compare

DESCRIBED_BY = ("variant", "block", "steps", "rate", "seconds")


@dataclass(frozen=True)
class Test:
    """What a probe's scores are held against."""

    design: Design
    measure: Measure
    whole: Mean | None
    """The base's excess over its null, if it has any."""
    before: Scores | None = None
    """With no null, the model's plain answers by `measure`. It has to answer more than those."""

    def summarise(
        self,
        probe: Probe,
        level: float,
        own: Sequence[TrialScores],
        reference: Sequence[TrialScores] | None,
    ) -> tuple[ProbeRecord, Scores]:
        """The record, by Bonferroni's correction, and the scores of its strongest trial."""
        ranks = self.measure == "contrast"
        nulls = [trial["scores"] for trial in reference] if reference else [None] * len(own)
        scored = [
            (trial, means)
            for trial, null in zip(own, nulls, strict=True)
            if (means := self.design.means(trial["scores"], null, ranks=ranks))
        ]
        if not scored:
            raise NumericalError("every run of it diverged. Lower --knowledge.rates")
        before = self.design.means(self.before, ranks=False) if self.before else None
        floor = before[0] if before else None
        trials, bounds = [], []
        for trial, means in scored:
            found = compare(*means, self.whole, len(scored), 1 if floor else 2, floor)
            described = {key: value for key, value in trial.items() if key in DESCRIBED_BY}
            trials.append(Trial(**dict(found) | described))
            # A format that suits few of the facts has a wide bound, which says nothing of the rest.
            if np.mean([one is not None for one in trial["scores"]]) >= HALF:
                bounds.append(found.share_at_most)

        def is_found(trial: Trial) -> bool:
            answers_again = floor is not None and (trial.share or 0) >= HALF
            significant = trial.p_value * len(trials) <= level
            return significant and (self.design.null is not None or answers_again)

        at = max(range(len(trials)), key=lambda at: (is_found(trials[at]), trials[at].z))
        best = trials[at]
        fields = {key: getattr(best, key) for key in (*Comparison.model_fields, "variant")}
        fields["p_value"] = min(1.0, best.p_value * len(trials))
        fields["share_at_most"] = max(bounds, default=best.share_at_most)
        record = ProbeRecord(
            **fields,
            sentence=probe.sentence,
            level=level,
            found=is_found(best),
            measure=self.measure,
            seconds=sum(trial["elapsed"] for trial in own),
            trials=trials,
        )
        return record, scored[at][0]["scores"]
