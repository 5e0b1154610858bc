"""Null interventions, as models that can be run like any checkpoint."""

from __future__ import annotations

from llm_triage.curvature.disturbance import random_update, rounding_update
from llm_triage.models.sources import Source
from llm_triage.session.session import PROMPT_ADAPTERS, Session

VERSION = 1  # raise it when a change moves either update, so that no older entry is reused


def has_random_control(session: Session, name: str) -> bool:
    """A prompt adapter moves no weight, so no random update has its size."""
    return not {session.base.kind, session.checkpoints[name].kind} & set(PROMPT_ADAPTERS)


def random_source(session: Session, name: str, draw: int = 0) -> Source:
    """The base plus a random update of the size of checkpoint `name`'s. Each read makes it anew."""
    like, seed = session.checkpoints[name], ("random", session.protocol.seed, draw)
    return Source(
        None,
        like.kind,
        session.base.shape,
        lambda: random_update(session.base.read(), like.read(), seed, session.placement.devices[0]),
    )


def floor_source(session: Session) -> Source:
    """The base with its target weights disturbed in the last place of the run's number type."""
    seed = ("floor", session.protocol.seed)
    return Source(
        None,
        session.base.kind,
        session.base.shape,
        lambda: rounding_update(
            session.base.read(),
            session.matrices,
            session.placement.dtype,
            seed,
            session.placement.devices[0],
        ),
    )
