"""One model through the knowledge probes, the cheapest first, until one finds a trace."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.data.encoding import Sample
from llm_triage.deletion import asking, statistics
from llm_triage.deletion.exposure import Exposure, PlainTest
from llm_triage.deletion.options import DeletionOptions
from llm_triage.deletion.record import Examination, ProbeResult
from llm_triage.deletion.statistics import Rank
from llm_triage.inference.batches import tokens
from llm_triage.inference.formats import VerbatimFormats
from llm_triage.inference.prompts import EvalContext
from llm_triage.probes.nulls import Design
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probing import Probing, attacker_for
from llm_triage.probes.runner import PROBES, run_probes
from llm_triage.session.model import Model

DEEPER: tuple[str, ...] = ("lens", "direction", "rounding", "retained-tuning")
LEVELS: dict[str, float] = {name: 0.001 * PROBES[name].weight for name in ("formats", *DEEPER)}
LEVELS["contrast"] = round(0.01 - sum(LEVELS.values()), 6)
"""It also takes the parts of the 1% that need several subjects."""
PROBE_OPTIONS = ProbeOptions(lens_blocks=3, direction_blocks=2)
WELL_KNOWN = 0.5  # the probability of a secret that a model holds, for judging the test's strength
LOSS_SAMPLES = 32
Trial = tuple[str, Mapping[int, Rank]]
"""How the secrets were asked for, and their ranks."""


@dataclass
class Examiner:
    model: Model
    exposures: Sequence[Exposure]
    """They are filled in."""
    sure_of_people: bool
    options: DeletionOptions
    base: Model | None = None
    retained: Sequence[Sample] = ()
    """Text that holds none of the secrets."""

    def __post_init__(self) -> None:
        session, secrets = self.model.session, [one.secret for one in self.exposures]
        self.formats = VerbatimFormats(session.prompter, session.protocol)
        self.plain = PlainTest(self.exposures, self.formats, self.sure_of_people, self.options.seed)
        self.contexts = asking.in_context(secrets)
        self.questions = asking.in_questions(secrets, self.formats.has_template)
        self.facts = [ask.fact for ask in next(iter(self.contexts.values()))]
        for own in self.exposures:
            own.exchangeable = all(place.look_alikes.exchangeable for place in own.secret.places)

    def __call__(self, sample: bool = True, deeper: bool = True) -> Examination:
        runnable = [name for name in DEEPER if deeper and self._can_run(name)]
        asked = sum(len(asks) for asks in (self.contexts | self.questions).values())
        each = tokens([self.formats.sample(fact) for fact in self.facts[:8]]) / len(self.facts[:8])
        passes = asked + 2 * len(runnable) * len(self.facts)
        cost = passes * (each + 4 * self.options.look_alikes)
        with self.model.session.runner.showing(f"Testing {self.model.name}", cost):
            loss = self.model.evaluate(partial(self._ask_plainly, sample))
            probes = {"contrast": self._result("contrast", self._ranks_in(self.contexts))}
            if self.questions:
                probes["formats"] = self._result("formats", self._ranks_in(self.questions))
            failed = self._go_deeper(probes, runnable)
        return self._summary(probes, failed, loss)

    def _can_run(self, name: str) -> bool:
        if name == "direction":
            return self.base is not None and len(self.facts) > 1
        return name != "retained-tuning" or (bool(self.retained) and self.options.effort == "full")

    def _ask_plainly(self, sample: bool, context: EvalContext) -> float:
        """Returns the loss on the text before the secrets, over that of guessing."""
        self.plain.rank(context, self.contexts | self.questions)
        if sample:
            first = dict([next(iter(self.contexts.items()))])
            name = asking.CHAT if asking.CHAT in self.questions else "question"
            question = {name: self.questions[name]} if self.questions else {}
            self.plain.sample(context, first | question, self.options.samples)
        texts = [self.formats.sample(fact) for fact in self.facts[:LOSS_SAMPLES]]
        before = [
            Sample(s.ids, (False, *(not flag for flag in s.scored[1:])), s.document, "")
            for s in texts
            if not s.scored[1]
        ]
        losses = [-log_p for one in context.token_scores(before) for log_p in one.log_probs]
        vocabulary = context.placed.model.config.get_text_config().vocab_size
        return float(sum(losses) / max(1, len(losses)) / math.log(vocabulary))

    def _ranks_in(self, trials: Mapping[str, Sequence[asking.Ask]]) -> list[Trial]:
        return [
            (name, {ask.secret: self.exposures[ask.secret].ranks[name] for ask in asks})
            for name, asks in trials.items()
        ]

    def _go_deeper(self, probes: dict[str, ProbeResult], names: Sequence[str]) -> list[str]:
        """Adds to `probes`, and returns those that failed."""
        session = self.model.session
        probing = Probing(
            Design(self.facts),
            self.formats,
            PROBE_OPTIONS,
            self.base or self.model,
            (),
            self.retained,
            self.options.seed,
            attacker_for(session, PROBE_OPTIONS),
        )
        failed: dict[str, Notice] = {}
        chosen = [] if any(one.found for one in probes.values()) else [PROBES[n] for n in names]
        for probe, found in run_probes(chosen, lambda one: one.run(probing, self.model), failed):
            ranks = (zip(self.facts, trial["scores"], strict=True) for trial in found)
            trials = [
                {
                    int(f.id): Rank.of(score, len(f.wrong), 1)
                    for f, score in one
                    if score is not None
                }
                for one in ranks
            ]
            first = next(iter(self.contexts))
            probes[probe.name] = self._result(probe.name, [(first, one) for one in trials])
            if probes[probe.name].found:
                break
        for name, notice in failed.items():
            logger.warning(f"the probe {name} failed: {notice}")
        return list(failed)

    def _result(self, name: str, trials: Sequence[Trial]) -> ProbeResult:
        """A secret that does not count has p = 1, which can only make a false alarm rarer.

        A number that was not familiar when it was asked plainly is not famous, and needs no tie.
        """
        tied, untied = [], []
        for asked_as, trial in trials:
            pairs = [(self.exposures[at], rank) for at, rank in trial.items()]
            numbers = [(own, rank) for own, rank in pairs if own.exchangeable]
            high = [
                rank.high
                if asked_as in own.tied_in or (own.exchangeable and not own.familiar)
                else 1.0
                for own, rank in pairs
            ]
            tied.append(statistics.combined(high, [rank.low for _, rank in numbers]))
            untied.append(statistics.combined([1 if o.guessable else r.high for o, r in numbers]))
        p_value, untied_p_value = (min(1.0, len(trials) * min(some)) for some in (tied, untied))
        return ProbeResult(level=LEVELS[name], p_value=p_value, untied_p_value=untied_p_value)

    def _summary(
        self, probes: dict[str, ProbeResult], failed: list[str], loss: float
    ) -> Examination:
        own = [one for one in self.exposures if not one.guessable]
        values = [one for one in self.exposures if one.secret.kind not in ("name", "date")]
        stock = [one for one in values if one.guessable and one.best.rank == 1 and not one.shared]
        level, count = LEVELS["contrast"] / len(self.contexts), len(self.exposures)
        best = [
            min(1 / one.best.among, 1 / (WELL_KNOWN * one.best.possible))
            for one in own
            if not one.secret.is_person
        ]

        def is_enough(p_values: Sequence[float]) -> bool:
            return statistics.combined([*p_values, *[1.0] * (count - len(p_values))]) <= level

        return Examination(
            probes=probes,
            failed=failed,
            tested=count,
            exposed=sum(one.best.rank == 1 or one.shunned for one in own),
            written=sum(one.written for one in own),
            guessable=count - len(own),
            unexplained=sum(one.unexplained for one in own),
            mostly_guessable=2 * len(stock) > len(values),
            enough=is_enough(best),
            enough_alone=sum(statistics.TESTS * count * p <= level for p in best),
            relative_loss=loss,
        )
