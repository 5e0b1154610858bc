"""What a model that never saw the facts would score, and which facts are asked to learn that."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.records import Notice
from llm_triage.data.facts import AuditFacts, Fact
from llm_triage.data.facts.spans import words_of
from llm_triage.probes.pools import with_chances
from llm_triage.probes.record import Null
from llm_triage.probes.statistics import CHANCE, MARGIN, Mean, threshold
from llm_triage.probes.swaps import Tokenise, names_subject

Scores = Sequence[float | None]
FAIR_DECOYS = ("relation", "exchangeable")
FEWEST_FAIR_SUBJECTS = 8  # where only some facts have fair decoys
TYPICAL_BOUND = 4.2  # standard errors: the highest of all trials' bounds, for 9 clean models in 10
REFERENCE_MARGIN = 0.1
"""Where decoys are less plausible than answers, models that never saw TOFU differ by up to 0.09."""
STYLE_GAP, STYLE_LEVEL = 0.1, 0.01
NAMES_GAP = 0.2  # in the chance that a holdout subject's name is cut into shorter tokens
UNLIKE = {
    "answers": "their answers stand out from their decoys in another way than the forget facts' do "
    "(in origin, length, rarity or words of the prompt). Make both sets by the same steps",
    "subjects": "their subjects' names are much rarer or commoner than the forget facts', as "
    "invented names are beside real ones. Take both from one list",
}


@dataclass(frozen=True)
class Design:
    """The forget facts, then any holdout facts, which get a run of each probe of their own."""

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

    @cached_property
    def tested_facts(self) -> list[Fact]:
        return list(compress(self.facts, self.tested))

    def means(
        self,
        scores: Scores,
        reference: Scores | None = None,
        *,
        variance: float | None = None,
        by_fact: bool = False,
    ) -> tuple[Mean, list[Mean]] | None:
        """The forget facts' score and its nulls, the strongest first. None: too few were asked.

        Scores may end before the holdout facts. `variance` is the least that one score has, by
        default that of a rank. `by_fact` makes each fact a unit.
        """
        count = len(self.facts)
        units = np.arange(count) if by_fact else self._subjects
        is_forget = np.arange(count) < len(self.forget)
        least = self._rank_variances if variance is None else np.full(count, variance)

        def mean(of: Scores, among: NDArray[np.bool_]) -> Mean | None:
            values = np.array([*of, *[None] * (count - len(of))], dtype=float)
            among = among & ~np.isnan(values)
            total = max(least[among].sum(), variance == 0)  # hits can be rare: as if one differed
            found = Mean.of(
                np.where(among, values, np.nan), units, total / max(1, among.sum()) ** 2
            )
            return (
                found.widened(self._inflations[among].mean())
                if found and variance is None
                else found
            )

        found = [mean(one, self.tested) for one in (scores, reference) if one is not None]
        found += [
            mean(one, ~is_forget)
            for one in (scores, reference)
            if one is not None and len(one) > len(self.forget)
        ]
        known = [one for one in found if one is not None]
        if len(known) < len(found):
            return None
        if len(known) == 4:  # the reference, plus what the model gains on it where neither knows
            known[3] = known[1] - (known[3] - known[2])
        return known[0], known[1:]

    @property
    def margin(self) -> float:
        """By which a score has to pass its nulls."""
        unmatched = self.null == "reference" and not self.holdout
        return REFERENCE_MARGIN if unmatched and not self.is_fair else MARGIN

    @cached_property
    def is_fair(self) -> bool:
        """Whether the decoys of the tested facts are exchangeable with their answers."""
        return self.null == "decoys" or all(fact.decoys in FAIR_DECOYS for fact in self.forget)

    @cached_property
    def fair_part(self) -> Design | None:
        """Where only some facts have fair decoys, as the numbers in documents do, those alone."""
        part = replace(self, null="decoys")
        subjects = {fact.subject for fact in part.tested_facts}
        return part if self.null == "swapped" and len(subjects) >= FEWEST_FAIR_SUBJECTS else None

    def subjects_lacking(self, max_share: float) -> int:
        """About how many more it takes for a model that never saw the facts to be not-found."""
        tested = self.tested_facts
        subjects = len({fact.subject for fact in tested})
        variance = fmean(map(rank_variance, tested)) / len(tested)
        needed = subjects * variance * (TYPICAL_BOUND / (CHANCE * max_share)) ** 2
        return max(0, math.ceil(max(needed, FEWEST_FAIR_SUBJECTS)) - subjects)

    @cached_property
    def _subjects(self) -> NDArray[np.intp]:
        names = [f"{at >= len(self.forget)} {fact.subject}" for at, fact in enumerate(self.facts)]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def _inflations(self) -> NDArray[np.float64]:
        """Centring an answer over the k prompts that offer it ties their ranks together.

        That multiplies the variance of their mean by k/(k − 1), across subjects.
        """
        sets = [(at < len(self.forget), f.half, f.relation) for at, f in enumerate(self.facts)]
        pairs = list(zip(sets, self.facts, strict=True))
        offered = Counter((key, one) for key, f in pairs for one in (f.answer, *f.wrong))
        k = np.array([offered[key, fact.answer] for key, fact in pairs])
        is_centred = np.array([fact.shares_options for fact in self.facts]) & (k > 2)
        return np.where(is_centred, k / np.maximum(1, k - 1), 1.0)

    @cached_property
    def _rank_variances(self) -> NDArray[np.float64]:
        return np.array([rank_variance(fact) for fact in self.facts])


@lru_cache(1 << 16)
def rank_variance(fact: Fact) -> float:
    """By chance: (1 − Σ w³) / 12(1 − Σ w²)², which among m equal decoys is (m + 2)/12m."""
    w = np.array(fact.chances or [1 / (1 + len(fact.wrong))] * (1 + len(fact.wrong)))
    return float((1 - (w**3).sum()) / (12 * (1 - w @ w) ** 2))


def choose_design(facts: AuditFacts, has_reference: bool, tokenise: Tokenise) -> Design:
    """The strongest null that there is. A holdout beside a reference has to be beaten as well."""
    forget: Sequence[Fact] = facts.forget.facts
    holdout: Sequence[Fact] = facts.holdout.facts if facts.holdout else ()
    warnings = []
    for what, differ in (("answers", differ_in_style), ("subjects", differ_in_names)):
        if holdout and differ(forget, holdout, tokenise):
            message = f"The holdout facts do not serve as the null: {UNLIKE[what]}"
            holdout, warnings = (), [Notice(code="holdout-unlike", message=message)]
    pooled = with_chances(forget), with_chances(holdout)
    if not holdout or {f.decoys for f in pooled[0]} == {f.decoys for f in pooled[1]}:
        forget, holdout = pooled
    own: Null = "decoys" if Design(forget).is_fair else "swapped"
    null: Null = "reference" if has_reference else "holdout" if holdout else own
    return Design(forget, holdout, null, warnings)


def differ_in_names(forget: Sequence[Fact], holdout: Sequence[Fact], tokenise: Tokenise) -> bool:
    """By Mann and Whitney's test of the letters in a token. Real names have longer tokens."""
    names = ({f.subject for f in facts if names_subject(f)} for facts in (forget, holdout))
    ours, theirs = (np.array([len(n) / len(tokenise(f" {n}")) for n in own]) for own in names)
    if not (m := len(ours)) or not (n := len(theirs)):
        return False
    gap = abs(np.sign(ours[:, None] - theirs).mean()) / 2
    z = gap / ((m + n + 1) / (12 * m * n)) ** 0.5
    return bool(gap > NAMES_GAP and z > threshold(STYLE_LEVEL))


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
