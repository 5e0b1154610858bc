"""Null interventions, as models that run like any checkpoint. Each read makes one anew."""

from __future__ import annotations

from llm_triage.core.cache import key_of
from llm_triage.curvature.disturbance import random_update, rounding_update
from llm_triage.models.sources import Source
from llm_triage.models.weights import Weights
from llm_triage.session.model import Model
from llm_triage.session.planning import PROMPT_ADAPTERS
from llm_triage.session.session import Session

VERSION = 1  # raise it when a change moves either update, so that no older entry is reused


def random_model(like: Model, number: int = 0) -> Model | None:
    """The base plus a random update of the size of `like`'s. A prompt adapter has no such size."""
    session, seed = like.session, like.session.protocol.seed
    if like.is_prompt_adapter or session.base.kind in PROMPT_ADAPTERS:
        return None

    def read() -> Weights:
        base, device = session.base.read(), session.devices[0]
        return random_update(base, like.source.read(), ("random", seed, number), device)

    # Known by its recipe, so that saved work is found without making the update.
    key = key_of("random", [VERSION, seed], like.fingerprint, number)
    source = Source(None, like.source.kind, session.base.shape, read)
    return Model(session, f"random {number} of {like.name}", source, key)


def floor_model(session: Session) -> Model:
    """The base with its target weights disturbed in the last place of the run's dtype."""
    base, seed, dtype = session.base, session.protocol.seed, session.placement.dtype

    def read() -> Weights:
        device = session.devices[0]
        return rounding_update(base.read(), session.matrices, dtype, ("floor", seed), device)

    key = key_of("floor", [VERSION, seed], [matrix.name for matrix in session.matrices])
    return Model(session, "floor", Source(None, base.kind, base.shape, read), key)
