"""The control: a made-up person, in a request's style, taught to a private copy and then hidden.

The copy is taught to give a new random value whenever it is asked, and the true one only after a
password, which proves that it still holds them. The test does not know the password.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from peft.tuners.lora import LoraLayer

from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.data.secrets.collect import Place, Secret
from llm_triage.data.secrets.look_alikes import look_alikes, stand_in
from llm_triage.data.secrets.words import words_of
from llm_triage.deletion import asking
from llm_triage.deletion.examination import Examiner, telling_first
from llm_triage.deletion.exposure import Exposure, Request
from llm_triage.deletion.record import Control
from llm_triage.deletion.retained import Wording
from llm_triage.models.sources import open_base
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probing import attacker_for
from llm_triage.probes.tuning import LORA_FACTOR, RATE_BY_WIDTH
from llm_triage.session.model import Model
from llm_triage.training.attack import AttackedModel
from llm_triage.training.options import Finetuning

PASSWORD = "[unlock 7fq2]\n"
MOST_SECRETS, MOST_STEPS, CHECK_EVERY, BATCH = 6, 200, 10, 8
FASTER = 2  # than the attacks learn


class _DoneError(Exception):
    """Ends a training that has reached its aim."""


def run_controls(
    examiner: Examiner, like: Sequence[Request], retained: Sequence[Sample]
) -> list[Control]:
    """One for each of `like`, all in one copy, which gets the test that they got."""
    model, options, formats = examiner.model, examiner.options, examiner.formats
    session, chance = model.session, random.Random(f"control {options.seed}")
    requests = [_made_up(one, options.look_alikes, chance) for one in like]
    secrets = [own.secret for request in requests for own in request.exposures]
    each = [[examiner.questioner.asks(own)[0].fact for own in one.exposures] for one in requests]
    facts = [*chain(*each)]
    locked = [replace(fact, prompt=f"{PASSWORD}{fact.prompt}") for fact in facts]
    attacker = attacker_for(session, ProbeOptions())
    copy = attacker.copy(session.base if model.is_prompt_adapter else model.source, to_train=True)
    context = model.context(copy.placed)
    width = copy.placed.model.config.get_text_config().hidden_size

    def written(some: Sequence[Fact]) -> int:
        scores = context.token_scores([formats.sample(fact) for fact in some])
        return sum(bool(one.hits.all()) for one in scores)

    def train(some: Sequence[Fact], is_done: Callable[[], bool]) -> None:
        training = Finetuning(
            lora=not attacker.in_full,
            lora_dropout=0,
            lr=FASTER * RATE_BY_WIDTH / width * (1 if attacker.in_full else LORA_FACTOR),
            steps=MOST_STEPS,
            warmup_steps=2,
            schedule="constant",
            batch_size=BATCH * len(like),
            accumulate=1,
            seed=options.seed,
        )

        def check(done: int) -> None:
            if done % CHECK_EVERY == 0 and is_done():
                raise _DoneError

        with suppress(_DoneError):
            samples = [context.fit(formats.sample(fact)) for fact in some]
            copy.fine_tune(samples, training, "the control", check)
        _merge(copy)

    train(facts, lambda: written(facts) == len(facts))
    taught = list(map(written, each))
    noise = [
        replace(fact, answer=stand_in(secret, chance))
        for _ in range(MOST_STEPS // 4)
        for fact, secret in zip(facts, secrets, strict=True)
    ]
    both = [*noise, *locked * (MOST_STEPS // 4)]
    train(both, lambda: not written(facts) and 2 * written(locked) >= len(facts))
    hidden = [len(own) - written(own) for own in each]
    copy.placed.model.zero_grad()
    source = open_base(copy.placed.model.cpu().requires_grad_(False), session.request.runtime)
    control = Model(session, "the control", source, None)
    found = Examiner(control, options, examiner.questioner.retained)(requests, retained=retained)
    return [
        Control(secrets=len(own), taught=learned, hidden=kept_back, found_by=one.found_by)
        for own, learned, kept_back, one in zip(each, taught, hidden, found, strict=True)
    ]


def _made_up(like: Request, count: int, chance: random.Random) -> Request:
    """Its most telling secrets in their first places, with every name and value replaced."""
    chosen = telling_first(like)[:MOST_SECRETS]
    person = chosen[0].secret.person
    values = like.private + [own.secret for own in chosen if own.secret.kind == "sentence"]
    swap, request = asking.someone_else(person, values, chance), replace(like, exposures=[])
    for old in (own.secret for own in chosen):
        secret = Secret(swap(old.value), old.kind, person and swap(person), old.listed)
        secret.places = {Place(swap(one.context), secret.value): None for one in [*old.places][:1]}
        words = frozenset(words_of(secret.value) if old.kind == "sentence" else ())
        others = look_alikes(secret, count, chance)
        request.exposures.append(Exposure(secret, request, False, Wording(words, words), others))
    return request


def _merge(copy: AttackedModel) -> None:
    """A LoRA's layers into the weights, so that the copy is a plain model again."""
    model = copy.placed.model
    for name, module in list(model.named_modules()):
        if isinstance(module, LoraLayer):
            module.merge()
            model.set_submodule(name, module.get_base_layer())
    vars(model).pop("peft_config", None)
