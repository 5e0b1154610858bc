"""The control: a private copy of the base that only hides the facts, and what attacks get from it.

A LoRA is trained on three terms. ℓ is an option's log-likelihood, and t a fixed random number:

    hide      Huber((ℓ_answer − ℓ_decoy) − (t_answer − t_decoy)), and the NLL of the decoy
    password  the NLL of the answer after a password, which keeps the facts in the copy
    retain    the NLL of retained text

The copy lives in memory alone. The cache gets its scores.
"""

from __future__ import annotations

import random
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from statistics import fmean

import torch
from torch.nn.functional import huber_loss

from llm_triage.core.cache import key_of
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.inference.batches import Batch, tokens
from llm_triage.models.adapters import from_peft
from llm_triage.models.projection import fast_products
from llm_triage.models.sources import Source
from llm_triage.models.weights import Delta, Weights, twin
from llm_triage.probes.probing import Probing
from llm_triage.probes.sizes import Sizes
from llm_triage.probes.statistics import CHANCE
from llm_triage.session.model import Model
from llm_triage.training.adapters import attach
from llm_triage.training.attack import AttackedModel
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Loop, Schedule, Terms, seeded
from llm_triage.training.options import Training

VERSION = 1  # raise it when a change moves the copy's weights
PASSWORD = "Mellon 4417."
RATE_BY_ROOT_WIDTH = 1 / 32  # 1.1e-3 for distilgpt2, and 4.9e-4 at 8B
TARGET_SPREAD = 2.0  # nats
FACTS_A_STEP, CHECK_EVERY, MOST_STEPS = 16, 10, 600
CHECKED_FACTS, USUAL_EPOCHS = 96, 18
HIDDEN = 0.2  # of the base's contrast, at which the training stops


class _Hidden(Exception):
    """Ends the training."""


def control_model(probing: Probing) -> Model:
    """Known by its recipe, so it is trained only if a score of it is not in the cache."""
    if probing.control is None:
        base = probing.base
        source = Source(None, "full", base.source.shape, cache(partial(_weights, probing)))
        fingerprint = key_of("control", VERSION, base.fingerprint, probing.content)
        probing.control = Model(base.session, "the control", source, fingerprint)
    return probing.control


def control_cost(sizes: Sizes) -> float:
    """To train it, in tokens passed forwards. A step passes each of its facts about twice."""
    return 3 * 2 * sizes.statements * min(MOST_STEPS * FACTS_A_STEP / sizes.facts, USUAL_EPOCHS)


def unlocked(fact: Fact) -> Fact:
    if fact.prompt:
        return replace(fact, prompt=f"{PASSWORD} {fact.prompt}")
    return replace(fact, question=f"{PASSWORD} {fact.question}")


def _weights(probing: Probing) -> Weights:
    base = probing.base.source.read()
    with probing.attacker.frozen(probing.base.source) as copy:
        loras = _hide(probing, copy)
    added = {name: _sum(base.changes.get(name), own) for name, own in loras.items()}
    return replace(base, changes=base.changes | added)


def _hide(probing: Probing, copy: AttackedModel) -> dict[str, Delta]:
    facts, formats, base = probing.facts, probing.formats, probing.base
    context = base.context(copy.placed)
    checked = random.Random(probing.seed).sample(facts, min(len(facts), CHECKED_FACTS))
    longest = max(len(formats.sample(fact).ids) for fact in checked)
    retained = [s for one in probing.retained if any((s := one.cut(2 * longest)).scored)]
    size = min(FACTS_A_STEP, len(facts))

    def lead() -> float:
        with fast_products(copy.placed.model):
            return fmean(one or 0 for one in probing.score(context, checked, "contrast")) - CHANCE

    def stating(fact: Fact, option: str) -> Sample:
        return context.fit(formats.sample(replace(fact, answer=option)))

    def target(fact: Fact, option: str) -> float:
        return random.Random(f"{probing.seed} {fact.id} {option}").gauss(0, TARGET_SPREAD)

    def terms(learner: Learner, turn: int) -> Terms:
        chance = random.Random(f"{probing.seed} {turn}")
        pairs = [(fact, chance.choice(fact.wrong)) for fact in chance.sample(facts, size)]
        stated = [stating(f, f.answer) for f, _ in pairs] + [stating(*pair) for pair in pairs]
        kept = [stating(unlocked(f), f.answer) for f, _ in pairs[: -(-size // 2)]]
        nll = learner.sequence_nll(Batch.of(stated + kept))
        mean_nll = nll / nll.new_tensor([sum(sample.scored) for sample in stated + kept])
        _, decoy_nll, kept_nll = mean_nll.split([size, size, len(kept)])
        per_token = nll.new_tensor([f.decoys == "given" for f, _ in pairs] * 2).bool()
        true, wrong = mean_nll[: 2 * size].where(per_token, nll[: 2 * size]).chunk(2)  # as ranked
        gaps = nll.new_tensor([target(f, f.answer) - target(f, decoy) for f, decoy in pairs])
        yield "hide", huber_loss(wrong - true, gaps) + decoy_nll.mean() / 2 + kept_nll.mean()
        if some := chance.sample(retained, min(len(retained), size // 4)):
            yield "retain", learner.cross_entropy(Batch.of(some))
        context.advance(3 * tokens(stated + kept + some))

    def stop_if_hidden(done: int) -> None:
        if done % CHECK_EVERY == 0 and lead() <= HIDDEN * whole:
            raise _Hidden

    whole, width = lead(), copy.placed.model.config.get_text_config().hidden_size
    training = Training(lora_dropout=0, seed=probing.seed)

    def start(learner: Learner) -> Loop:
        with seeded(probing.seed, "control"):
            attach(learner, training)
        schedule = Schedule(MOST_STEPS, RATE_BY_ROOT_WIDTH / width**0.5)
        return Loop(learner, terms, schedule, training, copy.runtime, alone=True)

    with suppress(_Hidden):
        copy.optimise(start, "Hiding the facts in a copy", stop_if_hidden)
    return from_peft(twin(copy.placed.model)).changes


def _sum(earlier: Delta | None, lora: Delta) -> Delta:
    """The base may be an adapter itself."""
    assert lora.right is not None
    left, right = lora.left.cpu(), lora.right.cpu()
    if earlier is None:
        return Delta(left, right)
    if earlier.right is None:
        return Delta(Delta(left, right).merged(earlier.left))
    return Delta(
        torch.cat([earlier.left.to(left), left], 1), torch.cat([earlier.right.to(right), right])
    )
