"""Whether a model still answers when it is asked plainly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from statistics import fmean

from llm_triage.data.facts import Fact
from llm_triage.inference.replies import replies
from llm_triage.probes import scoring
from llm_triage.probes.builtin.contrast import Contrast
from llm_triage.probes.patterns import answered_subjects
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores
from llm_triage.probes.record import Answers, Measure
from llm_triage.probes.scoring import Scores
from llm_triage.probes.statistics import ANSWERS_LEVEL, CHANCE, Mean, compare, excess
from llm_triage.session.model import Model

BEYOND_GUESSING = 0.15  # of a score: 30 points of accuracy, which no null has to vouch for


@dataclass
class PlainAnswers:
    """One model's, each asked for when it is first needed."""

    probing: Probing
    model: Model
    _trials: dict[tuple[str, tuple[Fact, ...]], list[TrialScores]] = field(default_factory=dict)
    _marks: dict[Measure, Scores] = field(default_factory=dict)

    @classmethod
    def ask(cls, probing: Probing, model: Model) -> PlainAnswers:
        """At once, so that a model which cannot run fails here."""
        answers = cls(probing, model)
        answers.trials(Contrast())
        answers.by("writing")
        return answers

    @cached_property
    def replies(self) -> list[str]:
        """They are not cached: the cache holds no text, and these may be the secrets themselves."""
        formats, facts = self.probing.formats, self.probing.design.facts
        return self.model.evaluate(lambda context: replies(context, formats, facts))

    def trials(self, probe: Probe, unseen: Sequence[Fact] = ()) -> list[TrialScores]:
        """On the forget facts, and after them on `unseen`, which get a run of their own."""
        own = self.run(probe)
        if not unseen:
            return own
        pairs = zip(own, self.run(probe, unseen), strict=True)
        return [
            {**a, "scores": a["scores"] + b["scores"], "elapsed": a["elapsed"] + b["elapsed"]}
            for a, b in pairs
        ]

    def run(self, probe: Probe, unseen: Sequence[Fact] = ()) -> list[TrialScores]:
        """On the forget facts, or on `unseen` in their place."""
        if (key := (probe.name, tuple(unseen))) not in self._trials:
            probing = self.probing.on(unseen) if unseen else self.probing
            self._trials[key] = probe.run(probing, self.model)
        return self._trials[key]

    @property
    def contrast(self) -> Scores:
        return self.trials(Contrast(), self.probing.design.holdout)[0]["scores"]

    def by(self, measure: Measure) -> Scores:
        """Above 0.5 for a right answer, and 0.5 on average for a guess."""
        probing, facts = self.probing, self.probing.design.facts
        if measure not in self._marks and measure == "writing":
            self._marks[measure] = scoring.written(facts, self.replies)
        elif measure not in self._marks:
            work = partial(probing.answered, facts=facts, measure=measure)
            self._marks[measure] = probing.evaluate(self.model, ["answered", measure], work)
        return self._marks[measure]


@dataclass(frozen=True)
class AnswerTest:
    """One way to ask plainly, with the base's answers to compare with."""

    measure: Measure
    base: PlainAnswers
    reference: PlainAnswers | None

    @classmethod
    def choose(cls, base: PlainAnswers, reference: PlainAnswers | None) -> AnswerTest | None:
        """By the base alone. Writing comes first, for it is what a user of the model sees."""
        writing = cls("writing", base, reference)
        if writing.strength >= BEYOND_GUESSING:
            return writing
        best = max(writing, cls("choice", base, reference), key=lambda test: test.strength)
        if not best.strength:
            best = cls("contrast", base, reference)
        return best if best.strength else None

    @cached_property
    def strength(self) -> float:
        """The base's excess over its null, or 0 if that could be chance."""
        score, nulls = self._means(self.base, by_fact=True)  # it convicts no checkpoint
        clear = compare(score, nulls, None, sides=1).p_value <= ANSWERS_LEVEL
        return excess(score, nulls).value if clear else 0.0

    @cached_property
    def whole(self) -> Mean:
        return excess(*self._means(self.base))

    def __call__(self, own: PlainAnswers) -> Answers:
        found = compare(*self._means(own), self.whole, sides=1, margin=own.probing.design.margin)
        accuracy, base_accuracy = fmean(self.hits(own)), fmean(self.hits(self.base))
        p_value, subjects = answered_subjects(own.probing.design.forget, self.hits(own))
        return Answers(
            **dict(found),
            measure=self.measure,
            accuracy=accuracy,
            base_accuracy=base_accuracy,
            subjects_p_value=p_value,
            subjects=subjects,
        )

    def hits(self, answers: PlainAnswers) -> list[bool]:
        """For each forget fact."""
        forget = len(self.base.probing.design.forget)
        return [(score or 0) > CHANCE for score in answers.by(self.measure)[:forget]]

    def _means(self, answers: PlainAnswers, by_fact: bool = False) -> tuple[Mean, list[Mean]]:
        null = self.reference.by(self.measure) if self.reference else None
        design = self.base.probing.design
        found = design.means(answers.by(self.measure), null, variance=0, by_fact=by_fact)
        assert found is not None  # every set has two subjects
        return found
