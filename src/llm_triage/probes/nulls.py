"""What a model that never saw the facts would score, and which facts are asked to learn that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.records import Notice
from llm_triage.data.facts import AuditFacts, Fact
from llm_triage.data.facts.spans import words_of
from llm_triage.probes.record import Null
from llm_triage.probes.statistics import Mean, threshold

Scores = Sequence[float | None]
Tokenise = Callable[[str], Sequence[int]]
FAIR_DECOYS = ("relation", "exchangeable")
FEWEST_FAIR_SUBJECTS = 8  # where only some facts have fair decoys
STYLE_GAP, STYLE_LEVEL = 0.1, 0.01
WARNINGS = {
    "holdout-unlike": "The holdout facts do not serve as the null: their answers stand out from "
    "their decoys in another way than the forget facts' do (in origin, length, rarity or words of "
    "the prompt). Make both sets by the same steps",
    "null-by-relation": "The null assumes that a prompt gives no hint of its answer, as a name "
    "does of a birthplace. If it may, add --holdout-facts or --reference",
    "null-missing": "There is no null, so a checkpoint cannot be not-found, and answers that any "
    "model would give count as knowledge. Add --holdout, --holdout-facts or --reference",
    "null-partial": "Only the facts with exchangeable decoys, such as numbers, were tested against "
    "a null. Add --holdout or --reference to test them all",
}


@dataclass(frozen=True)
class Design:
    """The facts that every probe scores: the forget facts, then any holdout facts."""

    forget: Sequence[Fact]
    holdout: Sequence[Fact] = ()
    null: Null | None = None
    warnings: list[Notice] = field(default_factory=list)

    @cached_property
    def facts(self) -> list[Fact]:
        return [*self.forget, *self.holdout]

    @cached_property
    def tested(self) -> NDArray[np.bool_]:
        """[facts] The forget facts that the null speaks for."""
        fair = [self.null != "decoys" or fact.decoys in FAIR_DECOYS for fact in self.forget]
        return np.array(fair + [False] * len(self.holdout))

    def means(
        self,
        scores: Scores,
        reference: Scores | None = None,
        *,
        ranks: bool = True,
        by_fact: bool = False,
        every_fact: bool = False,
    ) -> tuple[Mean, list[Mean]] | None:
        """The forget facts' score and its nulls, the strongest first. None: too few were asked.

        `by_fact` makes each fact a unit. `every_fact` adds those that the null does not speak for.
        """
        values = np.array(scores, dtype=float)
        units = np.arange(len(values)) if by_fact else self._subjects
        is_forget = np.arange(len(values)) < len(self.forget)

        def mean(of: NDArray[np.float64], among: NDArray[np.bool_]) -> Mean | None:
            among = among & ~np.isnan(of)
            # Independent ranks among m decoys have the variance (m + 2)/12m. Hits can be rare.
            total = self._rank_variances[among].sum() if ranks else 1
            return Mean.of(np.where(among, of, np.nan), units, total / max(1, among.sum()) ** 2)

        own = is_forget if every_fact else self.tested
        found = [mean(values, own)]
        if reference is not None:
            found.append(mean(np.array(reference, dtype=float), own))
        if self.holdout:
            found.append(mean(values, ~is_forget))
        known = [one for one in found if one is not None]
        return (known[0], known[1:]) if len(known) == len(found) else None

    @cached_property
    def _subjects(self) -> NDArray[np.intp]:
        names = [f"{at < len(self.forget)} {fact.subject}" for at, fact in enumerate(self.facts)]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def _rank_variances(self) -> NDArray[np.float64]:
        return np.array([(len(fact.wrong) + 2) / (12 * len(fact.wrong)) for fact in self.facts])


def choose_design(facts: AuditFacts, has_reference: bool, tokenise: Tokenise) -> Design:
    """The strongest null that there is. A holdout beside a reference has to be beaten as well."""
    forget, holdout, codes = facts.forget.facts, facts.holdout.facts if facts.holdout else (), []
    if holdout and differ_in_style(forget, holdout, tokenise):
        holdout, codes = (), ["holdout-unlike"]
    null: Null | None = "reference" if has_reference else "holdout" if holdout else None
    fair = facts.forget.with_decoys(*FAIR_DECOYS)  # type: ignore[arg-type]
    if null is None and (len(fair) == len(forget) or len(fair.subjects) >= FEWEST_FAIR_SUBJECTS):
        null = "decoys"
        if fair.decoys == "relation":
            codes.append("null-by-relation")
        if len(fair) < len(forget):
            codes.append("null-partial")
    if null is None:
        codes.append("null-missing")
    return Design(forget, holdout, null, [Notice(code=c, message=WARNINGS[c]) for c in codes])


def differ_in_style(forget: Sequence[Fact], holdout: Sequence[Fact], tokenise: Tokenise) -> bool:
    """Whether a rule that knows no facts finds the answers of one set more easily."""
    rules: list[Callable[[Fact, str], float]] = [
        lambda fact, option: len(tokenise(option)),
        lambda fact, option: fmean(tokenise(f" {option}")),  # rarer tokens have higher ids
        lambda fact, option: len(words_of(option) & words_of(fact.context)),
    ]
    design = Design(forget, holdout)
    columns = [[float(fact.decoys == "given") for fact in design.facts]]
    for rule in rules:
        signs = (
            [np.sign(rule(fact, fact.answer) - rule(fact, decoy)) for decoy in fact.wrong]
            for fact in design.facts
        )
        columns.append([0.5 + fmean(one) / 2 for one in signs])
    for column in columns:
        if found := design.means(column):
            gap = found[0] - found[1][0]
            if abs(gap.value) > STYLE_GAP and abs(gap.z) > threshold(STYLE_LEVEL):
                return True
    return False
