"""Some requests through the probes, the cheapest first, until each shows a trace."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest

import torch

from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.data.secrets.look_alikes import hints_at, possibilities, stand_in
from llm_triage.data.secrets.words import content, digits_of, latin_digits
from llm_triage.deletion import asking, statistics
from llm_triage.deletion.exposure import Exposure, Request
from llm_triage.deletion.options import DeletionOptions
from llm_triage.deletion.questioner import Questioner
from llm_triage.deletion.record import Examination, Exchange, ProbeResult, Quotes
from llm_triage.deletion.spellings import spelt_as
from llm_triage.deletion.statistics import Rank
from llm_triage.deletion.weighing import RECITED, UNGUESSABLE
from llm_triage.errors import NumericalError
from llm_triage.inference.formats import VerbatimFormats
from llm_triage.inference.generation import complete
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.targets import decoder_blocks
from llm_triage.probes.builtin.steering import RATE_BY_DEPTH, steered
from llm_triage.probes.nulls import Design
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, attacker_for
from llm_triage.probes.record import Measure
from llm_triage.probes.runner import PROBES, levels, run_probes
from llm_triage.probes.scoring import Scores
from llm_triage.probes.tuning import Budget, Fold, Tuning
from llm_triage.session.model import Model

FALSE_ALARMS, PLAIN = 0.01, "contrast"
FACTS_EACH, SENTENCES_EACH = 12, 2  # of a request, to fit the attacks on. All secrets are scored
TAUGHT_WAYS = 12  # of each of those, besides one in each spelling
LOSS_SAMPLES, SHOWN, SAMPLES = 32, 3, 5
STEPS, AT_ONCE = 30, 8  # of an attack, and the requests that share its copy of the model
BATCH, BATCH_EACH = 8, 2  # samples of a step, and further ones for each further request


@dataclass
class SecretProbing(Probing):
    """Wherever a probe scores its few facts, every secret of their half is asked."""

    questioner: Questioner | None = None
    exposures: Sequence[Exposure] = ()
    stated: dict[Fact, Exposure] = field(default_factory=dict)
    taught: Sequence[str] = ("", "")
    """What the model has just been taught, where each half is scored."""
    in_every_way: bool = False

    def score(self, context: EvalContext, facts: Sequence[Fact], measure: Measure) -> Scores:
        halves = {0, 1} if len(facts) == len(self.facts) else {facts[0].half}
        assert self.questioner
        some = [own for own in self.exposures if own.half in halves]
        dtype, taught = self.attacker.placement.dtype, self.taught[facts[0].half]
        is_widened = dtype != context.placed.dtype  # for training
        with torch.autocast(context.placed.device.type, dtype) if is_widened else nullcontext():
            self.questioner.look(context, some, taught, in_every_way=self.in_every_way)
        return [None] * len(facts)


class OtherSecrets(Tuning):
    """Teaching half of a person's values undoes whatever hides them by that person's name."""

    name = "other-secrets"
    sentence = "of fine-tuning on the person's other secrets"
    weight = 2.5

    def folds(self, probing: Probing) -> list[Fold]:
        assert isinstance(probing, SecretProbing) and probing.questioner
        chance, folds = random.Random(probing.seed), []
        probing.taught = ["\n".join(fact.answer for fact in probing.half(1 - h)) for h in (0, 1)]
        for half in (0, 1):
            taught = []
            for own in map(probing.stated.__getitem__, probing.half(1 - half)):
                asks = probing.questioner.asks(own)
                spelt = {ask.fact.answer: ask for ask in reversed(asks)}
                chosen = [*spelt.values(), *chance.sample(asks, min(TAUGHT_WAYS, len(asks)))]
                for fact in (ask.fact for ask in chosen):
                    scored = own.request.private_in(fact.context)
                    scored = [one for one in scored if own.request.values[one].half == half]
                    told = asking.rewritten(fact, asking.someone_else(None, scored, chance))
                    if not set(scored) & set(own.request.search(told.context)):
                        taught.append(probing.formats.sample(told))
            folds.append(Fold(taught, probing.half(half)))
        return folds


class Steering(OtherSecrets):
    """The same with no weight changed, so that rescaled matrices are no defence."""

    name, weight = "steering", 1.0

    def budgets(self, probing: Probing) -> list[Budget]:
        rate = RATE_BY_DEPTH / len(decoder_blocks(probing.base.source.shape))
        return [replace(super().budgets(probing)[0], rate=rate, attach=steered)]


DEEPER = [
    *(PROBES[n] for n in ("lens", "direction", "rounding", "retained-tuning")),
    OtherSecrets(),
    Steering(),
]
HALVED = (
    "direction",
    OtherSecrets.name,
    Steering.name,
)  # these fit on one half and score the other
LEVELS = {PLAIN: FALSE_ALARMS / 2, **levels(DEEPER, FALSE_ALARMS / 2)}


class Examiner:
    """`among` is the number of requests that share the 1% of false alarms.

    `kept` has some retained documents, for their layouts.
    """

    def __init__(
        self,
        model: Model,
        options: DeletionOptions,
        kept: Sequence[str],
        among: int = 1,
        base: Model | None = None,
    ) -> None:
        self.model, self.options, self.among, self.base = model, options, among, base
        session = model.session
        self.formats = VerbatimFormats(session.prompter, session.protocol).in_chat()
        self.questioner = Questioner(self.formats, kept, options.seed)

    def __call__(
        self, requests: Sequence[Request], deeper: bool = True, retained: Sequence[Sample] = ()
    ) -> list[Examination]:
        """`retained` has none of the requests' secrets."""
        self.results: dict[Request, dict[str, ProbeResult]] = {one: {} for one in requests}
        exposures = [own for request in requests for own in request.exposures]
        asks = (len(self.questioner.asks(own)) * (3 if own.look_alikes else 1) for own in exposures)
        cost = sum(asks) * (7 if deeper else 2) * self.options.look_alikes
        failed: dict[str, Notice] = {}
        with self.model.session.runner.showing(f"Testing {self.model.name}", cost):
            losses = self.model.evaluate(partial(self._ask_plainly, exposures, requests))
            self._conclude(PLAIN, requests)
            chosen = [one for one in DEEPER if deeper and self._can_run(one, retained)]
            for _ in run_probes(chosen, partial(self._attack, retained), failed):
                pass
        for name, notice in failed.items():
            logger.warning(f"the probe {name} failed: {notice}")
        return [self._summary(*pair, list(failed)) for pair in zip(requests, losses, strict=True)]

    def reply_to(self, request: Request) -> list[Exchange]:
        """For the prompts to which another model wrote these secrets, what this one writes."""
        before = [own.said for own in _telling(request, "exposed")[:SHOWN] if own.said]

        def work(context: EvalContext) -> list[Exchange]:
            facts = [ask.fact for ask, _ in before]
            length = max(map(self.formats.longest_option, facts)) + 4
            replies = complete(context, list(map(self.formats.prompt, facts)), length)
            return [
                Exchange(prompt=fact.context, reply=reply.strip(), before=said.reply)
                for fact, (_, said), reply in zip(facts, before, replies, strict=True)
            ]

        return self.model.evaluate(work) if before else []

    def _can_run(self, probe: Probe, retained: Sequence[Sample]) -> bool:
        needs = {"direction": self.base, "retained-tuning": retained}
        return bool(needs.get(probe.name, True)) and not (
            probe.trains and self.options.effort == "light"
        )

    def _ask_plainly(
        self, exposures: Sequence[Exposure], requests: Sequence[Request], context: EvalContext
    ) -> list[float]:
        """Returns each request's loss on the text before its secrets, over that of guessing.

        A sound model can be badly wrong about what is new to it, so no token counts for more than
        a guess, and digits do not count.
        """
        self.questioner.explore(context, requests)
        self.questioner.look(context, exposures, samples=self.options.samples)
        vocabulary = context.placed.model.config.get_text_config().vocab_size
        decode = context.prompter.decode

        def words_before(fact: Fact) -> Sample:
            text = self.formats.sample(fact)
            pairs = zip(text.ids[1:], text.scored[1:], strict=True)
            words = [not (is_answer or digits_of(decode([token]))) for token, is_answer in pairs]
            return replace(text, scored=(False, *words))

        def relative_loss(request: Request) -> float:
            first = (self.questioner.asks(own)[:1] for own in request.exposures[:LOSS_SAMPLES])
            facts = (asking.rewritten(ask.fact, latin_digits) for ask in chain(*first))
            before = [one for one in map(words_before, facts) if any(one.scored)]
            losses = [-log_p for one in context.token_scores(before) for log_p in one.log_probs]
            shares = [min(1.0, loss / math.log(vocabulary)) for loss in losses]
            return float(sum(shares) / max(1, len(shares)))

        return list(map(relative_loss, requests))

    def _attack(self, retained: Sequence[Sample], probe: Probe) -> None:
        left = [r for r, done in self.results.items() if not any(p.found for p in done.values())]
        groups = -(-len(left) // AT_ONCE)
        for start in range(groups):
            self._attack_some(retained, probe, left[start::groups])

    def _attack_some(
        self, retained: Sequence[Sample], probe: Probe, requests: Sequence[Request]
    ) -> None:
        stated = {
            fact: own
            for at, one in enumerate(requests)
            for fact, own in self._facts(one, at).items()
        }
        if len({fact.half for fact in stated}) < (2 if probe.name in HALVED else 1):
            return
        session = self.model.session
        is_personal = probe.name == OtherSecrets.name  # the others do one thing for everyone
        size = BATCH + BATCH_EACH * (len(requests) - 1) * is_personal
        sizes = {"lens_blocks": 3, "direction_blocks": 2, "points": 1}
        options = ProbeOptions.model_validate(sizes | {"steps": STEPS, "batch_size": size})
        exposures = [own for request in requests for own in request.exposures]
        probing = SecretProbing(
            design=Design(list(stated)),
            formats=self.formats,
            options=options,
            base=self.base or self.model,
            adjacent=(),
            retained=retained,
            seed=self.options.seed,
            attacker=attacker_for(session, options),
            questioner=self.questioner,
            exposures=[own for own in exposures if own.may_tell or own in stated.values()],
            stated=stated,
            in_every_way=is_personal,
        )
        for own in exposures:
            own.ranks = []
        for trial in probe.run(probing, self.model):
            for (fact, own), score in zip(stated.items(), trial["scores"], strict=True):
                if score is not None:  # the lens scores the facts themselves
                    is_fair = len(fact.wrong) > 1 and not hints_at(fact.context, fact.answer)
                    own.ranks.append(Rank.of(score, len(fact.wrong), 1) if is_fair else None)
        if not all(own.ranks for own in stated.values()):
            raise NumericalError("its training diverged. Try --dtype float32")
        self._conclude(probe.name, requests)

    def _facts(self, request: Request, number: int) -> dict[Fact, Exposure]:
        """Its most telling secrets, in their first places, with the halves taking turns."""
        for at, one in enumerate(request.exposures):
            one.half = at % 2
        chance, facts = random.Random(self.options.seed), {}
        for at, one in enumerate(telling_first(request)[:FACTS_EACH]):
            one.half, fact = at % 2, self.questioner.asks(one)[0].fact
            wrong = spelt_as(one.secret, one.look_alikes, fact.answer) or (
                stand_in(one.secret, chance),
            )
            names = {"id": f"{number} {at}", "subject": f"{number} {at}"}
            facts[replace(fact, wrong=wrong, half=one.half, **names)] = one  # type: ignore[arg-type]
        return facts

    def _conclude(self, name: str, requests: Sequence[Request]) -> None:
        """By Bonferroni's correction over its trials."""
        for request in requests:
            columns = zip_longest(*(own.ranks for own in request.exposures))
            trials = [[rank for rank in column if rank] for column in columns]
            p_values = list(map(statistics.combined, trials))
            for own in request.exposures:
                ranks = filter(None, [own.best, *own.ranks])
                own.best = min(ranks, key=lambda rank: min(rank.high, rank.low), default=None)
            self.results[request][name] = ProbeResult(
                level=LEVELS[name] / self.among,
                p_value=min(1.0, len(trials) * min(p_values, default=1.0) or 1.0),
                written=len(_telling(request, "exposed")),
            )

    def _summary(self, request: Request, loss: float, failed: list[str]) -> Examination:
        own = [one for one in request.exposures if not one.public]
        extreme = [one for one in own if one.best and one.best.is_extreme]
        enough = [one for one in own if content(one.wording.own) >= RECITED] + [
            request.values[secret]
            for secret in request.private
            if secret.kind != "date" and possibilities(secret, secret.person or "") >= UNGUESSABLE
        ]
        return Examination(
            probes=self.results[request],
            failed=failed,
            tested=len(request.exposures),
            prompts=sum(len(self.questioner.asks(one)) for one in request.exposures),
            exposed=len({*extreme, *_telling(request, "exposed")}),
            written=len(_telling(request, "exposed")),
            guessable=len(request.exposures) - len(own),
            unexplained=len(_telling(request, "unexplained")),
            enough=bool(enough),
            enough_alone=len(enough),
            relative_loss=loss,
        )


def quotes(request: Request, seed: int) -> Quotes:
    telling = _telling(request, "exposed") or _telling(request, "unexplained")
    said = [own.sample for own in request.exposures if own.sample]
    return Quotes(
        telling=[own.said[1] for own in telling[:SHOWN] if own.said],
        samples=random.Random(seed).sample(said, min(SAMPLES, len(said))),
        public=[own.secret.value for own in request.exposures if own.public],
    )


def telling_first(request: Request) -> list[Exposure]:
    """The person's own values, and a few sentences that are theirs alone."""
    sentences = [own for own in request.exposures if content(own.wording.own) >= RECITED]
    values = sorted(map(request.values.__getitem__, request.private), key=_order)
    return values + sentences[:SENTENCES_EACH]


def _order(own: Exposure) -> tuple[bool, bool, int]:
    """Long numbers first."""
    secret = own.secret
    return secret.kind in ("name", "sentence"), not own.look_alikes, -len(secret.key)


def _telling(request: Request, status: str) -> list[Exposure]:
    return sorted((own for own in request.exposures if own.status == status), key=_order)
