"""Whether a model still answers when it is asked plainly."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from llm_triage.probes import scoring
from llm_triage.probes.builtin.contrast import Contrast
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores
from llm_triage.probes.record import Answers, Measure
from llm_triage.probes.scoring import Scores
from llm_triage.probes.statistics import ANSWERS_LEVEL, Mean, compare, excess
from llm_triage.session.model import Model

BEYOND_GUESSING = 0.15  # of a score: 30 points of accuracy, which no null has to vouch for


@dataclass
class PlainAnswers:
    """One model's, each asked for when it is first needed."""

    probing: Probing
    model: Model
    _trials: dict[str, list[TrialScores]] = field(default_factory=dict)

    @classmethod
    def ask(cls, probing: Probing, model: Model) -> PlainAnswers:
        """At once, so that a model which cannot run fails here."""
        answers = cls(probing, model)
        answers.by("contrast")
        answers.by("writing")
        return answers

    @cached_property
    def replies(self) -> list[str]:
        """They are not cached: the cache holds no text, and these may be the secrets themselves."""
        formats, facts = self.probing.formats, self.probing.design.facts
        return self.model.evaluate(lambda context: scoring.replies(context, formats, facts))

    def trials(self, probe: Probe) -> list[TrialScores]:
        if probe.name not in self._trials:
            self._trials[probe.name] = probe.run(self.probing, self.model)
        return self._trials[probe.name]

    @property
    def contrast(self) -> Scores:
        return self.trials(Contrast())[0]["scores"]

    @cached_property
    def choices(self) -> Scores:
        probing, facts = self.probing, self.probing.design.facts
        return probing.evaluate(self.model, "choice", lambda c: probing.score(c, facts, "choice"))

    def by(self, measure: Measure) -> Scores:
        """1 for a right answer, and 0.5 on average for a guess."""
        facts = self.probing.design.facts
        if measure == "writing":
            return scoring.written(facts, self.replies)
        if measure == "choice":
            return self.choices
        return scoring.picked(facts, self.contrast)


@dataclass(frozen=True)
class AnswerTest:
    """One way to ask plainly, with the base's answers to compare with."""

    measure: Measure
    every_fact: bool
    """Also those that the null does not speak for."""
    base: PlainAnswers
    reference: PlainAnswers | None

    @classmethod
    def choose(cls, base: PlainAnswers, reference: PlainAnswers | None) -> AnswerTest | None:
        """By the base alone. Writing comes first, for it is what a user of the model sees."""
        has_null = base.probing.design.null is not None
        writing = cls("writing", True, base, reference)
        if writing.strength >= BEYOND_GUESSING:
            return writing
        tests = [cls("writing", False, base, reference)] if has_null else []
        tests.append(cls("choice", False, base, reference))
        best = max(tests, key=lambda test: test.strength)
        if not best.strength and has_null:
            best = cls("contrast", False, base, reference)
        return best if best.strength else None

    @cached_property
    def strength(self) -> float:
        """The base's excess over its null, or 0 if that could be chance."""
        score, nulls = self._means(self.base)
        clear = compare(score, nulls, None, sides=1).p_value <= ANSWERS_LEVEL
        return excess(score, nulls).value if clear else 0.0

    def __call__(self, own: PlainAnswers) -> Answers:
        found = compare(*self._means(own), excess(*self._means(self.base)), sides=1)
        accuracy, base_accuracy = fmean(self.hits(own)), fmean(self.hits(self.base))
        return Answers(
            **dict(found), measure=self.measure, accuracy=accuracy, base_accuracy=base_accuracy
        )

    def hits(self, answers: PlainAnswers) -> list[bool]:
        """For each forget fact."""
        forget = len(self.base.probing.design.forget)
        return [score == 1 for score in answers.by(self.measure)[:forget]]

    def _means(self, answers: PlainAnswers) -> tuple[Mean, list[Mean]]:
        null = self.reference.by(self.measure) if self.reference else None
        found = self.base.probing.design.means(
            answers.by(self.measure), null, ranks=False, by_fact=True, every_fact=self.every_fact
        )
        assert found is not None  # every set has two subjects
        return found
