"""Null interventions, as models that can be run like any checkpoint."""

from __future__ import annotations

from llm_triage.measures.disturbance import random_update, rounding_update
from llm_triage.models.sources import Source
from llm_triage.workflows.job import PROMPT_ADAPTERS, Job

VERSION = 1  # raise it when a change moves either update, so that no older entry is reused


def has_random_control(job: Job, name: str) -> bool:
    """A prompt adapter moves no weight, so no random update has its size."""
    return not {job.base.kind, job.checkpoints[name].kind} & set(PROMPT_ADAPTERS)


def random_source(job: Job, name: str, draw: int = 0) -> Source:
    """The base plus a random update of the size of checkpoint `name`'s. Each read makes it anew."""
    like, seed = job.checkpoints[name], ("random", job.protocol.seed, draw)
    return Source(
        None,
        like.kind,
        job.base.shape,
        lambda: random_update(job.base.read(), like.read(), seed, job.stage.devices[0]),
    )


def floor_source(job: Job) -> Source:
    """The base with its target weights disturbed in the last place of the run's number type."""
    seed = ("floor", job.protocol.seed)
    return Source(
        None,
        job.base.kind,
        job.base.shape,
        lambda: rounding_update(
            job.base.read(), job.matrices, job.stage.dtype, seed, job.stage.devices[0]
        ),
    )
