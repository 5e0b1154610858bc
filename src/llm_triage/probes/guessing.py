"""With no holdout or reference: is a score that beats chance knowledge, or could it be guessed?

A model that never saw the facts guesses at least as well as chance, so a share from chance can
only overstate what is left, and a pass may rest on it. To convict, a score has to beat the same
model's on the same facts with their subjects swapped.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from statistics import fmean

from llm_triage.probes.answers import AnswerTest, PlainAnswers
from llm_triage.probes.builtin.contrast import Contrast
from llm_triage.probes.nulls import Design
from llm_triage.probes.patterns import outstanding_subjects
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import TrialScores
from llm_triage.probes.record import HALF, Answers, Comparison, Pattern, ProbeRecord
from llm_triage.probes.scoring import Scores
from llm_triage.probes.statistics import BASE_LEVEL, CHANCE, Mean, compare, threshold
from llm_triage.probes.swaps import HALVES, Kept, names_subject, swapped
from llm_triage.probes.trials import PARTS, Test

SWAP_MARGIN = 0.05  # a swap also takes away a little of what can be guessed
CLEAR = threshold(BASE_LEVEL, sides=1)
NAMED = 0.9  # of the prompts must name their subject, for the rest of them to hold every hint


class Guessing:
    def __init__(self, base: PlainAnswers, answer_test: AnswerTest | None) -> None:
        self.base, self.answer_test, probing = base, answer_test, base.probing
        self.design, tokenise = probing.design, probing.formats.prompter.ids
        self._swapped = cache(partial(swapped, probing.facts, tokenise=tokenise, seed=probing.seed))

    @cached_property
    def is_misled(self) -> bool:
        """Whether the decoys are likelier than the answers, which makes chance too high a floor."""
        if self.design.is_fair:
            return False
        return (self._base_with("nothing")[1] - CHANCE).z < -CLEAR

    @cached_property
    def guessed(self) -> float:
        """The share of the base's lead that it keeps with other subjects, if clearly any.

        Where it loses nothing by that, the rest of a prompt may say which fact is meant. Then it is
        the share that it keeps with other prompts.
        """
        for kept in ("nothing", "options"):
            own, null = self._base_with(kept)
            if (null - CHANCE).z < CLEAR:
                return 0.0
            if (own - null - SWAP_MARGIN).z > CLEAR:
                return (null.value - CHANCE) / (own.value - CHANCE)
        return 1.0

    def _base_with(self, kept: Kept) -> tuple[Mean, Mean]:
        null = self.base.run(Contrast(), self._swapped(kept))[0]["scores"]
        means = self.design.means(self.base.contrast, null)
        assert means is not None  # every set has two subjects
        return means[0], means[1][0]

    def _is_most(self, found: Comparison) -> bool:
        """Clearly over half of what the base does not guess."""
        low = found.share_interval[0] if found.share_interval else 0
        return low > HALF and low > (1 + self.guessed) / 2

    def confirmed_answers(self, own: PlainAnswers, answers: Answers) -> Answers:
        """Where it answers about half of what the base does, that has to beat guessing too."""
        if (answers.share or 0) < HALF or self._is_most(answers) or _is_exact(self.design):
            return answers
        for kept in HALVES:
            null = PlainAnswers(own.probing.on(self._swapped(kept)), own.model).by(answers.measure)
            means = self.design.means(own.by(answers.measure), null, variance=0)
            if means and (held := compare(*means, None, sides=1)).z < answers.z:
                answers = answers.model_copy(update={"p_value": held.p_value, "z": held.z})
        return answers

    def confirmed(
        self, test: Test, own: PlainAnswers, probe: Probe, record: ProbeRecord, scores: Scores
    ) -> tuple[ProbeRecord, Scores]:
        """`record` beats chance. It keeps its shares, and is found if it beats guessing too."""
        if _is_exact(test.design):
            return record, scores
        record, design = self._held(test, own, probe, record), test.design
        if not record.found and (few := self._subjects(design, own, probe, record.level)):
            z = threshold(max(few.p_value, 1e-300), sides=1)
            update = {"found": True, "p_value": few.p_value, "z": z, "patterns": [few]}
            return record.model_copy(update=update), scores
        if not record.found and self._is_most(record):
            again = self.answered_again(own, probe, record.level)
            return again if again and again[0].found else (record, scores)
        return record, scores

    def answered_again(
        self, own: PlainAnswers, probe: Probe, level: float
    ) -> tuple[ProbeRecord, Scores] | None:
        """Found if the probe makes it answer more than before, and half of what the base does."""
        answers, probing = self.answer_test, own.probing
        if not answers or answers.measure == "contrast" or probe.measure:
            return None
        asked = PlainAnswers(replace(probing, measure=answers.measure, origin=probing), own.model)
        test = Test(self.design, answers.measure, answers.whole, own.by(answers.measure))
        return test.summarise(probe, level, asked.trials(probe))

    def _held(
        self, test: Test, own: PlainAnswers, probe: Probe, record: ProbeRecord
    ) -> ProbeRecord:
        """With the weakest outcome against any of the swapped facts."""
        against, trials = replace(test, margin=SWAP_MARGIN, known=None), own.trials(probe)
        outcomes = []
        for null in self._nulls(test.design, own, probe, self._is_most(record)):
            held = against.summarise(probe, record.level, trials, null)[0]
            at = [trial["variant"] for trial in trials].index(held.variant)
            outcomes.append((held, fmean(s for s in null[at]["scores"] if s is not None)))
            if not held.found:
                break
        held, guessed = max(outcomes, key=lambda one: (not one[0].found, one[0].p_value))
        update = {key: getattr(held, key) for key in ("found", "p_value", "z", "patterns")}
        return record.model_copy(update=update | {"swapped": guessed})

    def _subjects(
        self, design: Design, own: PlainAnswers, probe: Probe, level: float
    ) -> Pattern | None:
        """A model that knows few subjects may tell them by half of a name, so that is no null."""
        if not _names_subjects(design):
            return None
        trials = own.trials(probe)
        tests = len(trials) / PARTS["subjects"]
        each = [outstanding_subjects(design.forget, trial["scores"]) for trial in trials]
        (p_value, names), at = min(zip(each, range(len(trials)), strict=True))
        if p_value * tests <= level and _hints_beside_names(design, probe):
            null = own.run(probe, self._swapped("nothing"))[at]["scores"]
            p_value, names = outstanding_subjects(design.forget, trials[at]["scores"], null)
        found = {"variant": trials[at]["variant"], "p_value": p_value * tests, "names": names}
        found |= {"test": "subjects", "count": len(names)}
        return Pattern.model_validate(found) if p_value * tests <= level else None

    def _nulls(
        self, design: Design, own: PlainAnswers, probe: Probe, is_most: bool
    ) -> Iterator[Sequence[TrialScores]]:
        """The cheapest first, for each that is not beaten spares the rest.

        Half of a name may still be recognised. So over half of the base's lead is not put down to
        the names, unless the model shows as much when it is asked plainly with half of each.
        """
        count = len(own.trials(probe))
        plain = {kept: own.run(Contrast(), self._swapped(kept)) for kept in HALVES}
        halves = sorted(HALVES, key=lambda kept: -fmean(s or 0 for s in plain[kept][0]["scores"]))
        yield from (plain[kept] * count for kept in halves)
        if not is_most or not _names_subjects(design):
            yield from (own.run(probe, self._swapped(kept)) for kept in halves)
        elif _hints_beside_names(design, probe):
            yield own.run(probe, self._swapped("nothing"))


def _is_exact(design: Design) -> bool:
    """Nothing hints at a number's last digits."""
    return all(fact.decoys == "exchangeable" for fact in design.tested_facts)


def _names_subjects(design: Design) -> bool:
    return fmean(map(names_subject, design.tested_facts)) >= NAMED


def _hints_beside_names(design: Design, probe: Probe) -> bool:
    """In the options, in wordings that differ within a relation, or in a subject's other facts."""
    facts = design.tested_facts
    wordings = {(fact.relation, fact.context.replace(fact.subject, "{}")) for fact in facts}
    implied = probe.teaches_subjects and len({fact.subject for fact in facts}) < len(facts)
    return not design.is_fair or implied or len(wordings) > len({fact.relation for fact in facts})
