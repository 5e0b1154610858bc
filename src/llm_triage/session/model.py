"""One of a run's models, as evidence sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from llm_triage.core.cache import key_of
from llm_triage.curvature.engine import pass_tokens
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.devices import device_kind
from llm_triage.models.placement import PlacedModel
from llm_triage.models.sources import Source
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.planning import PROMPT_ADAPTERS
from llm_triage.session.session import Session

T = TypeVar("T")
ALGORITHM = 1  # raise it when a change moves any score, so that no older entry is reused


@dataclass(frozen=True, eq=False)
class Model:
    """The base, the reference, a checkpoint or a control. Its weights are read when it runs."""

    session: Session
    name: str
    source: Source
    fingerprint: str | None

    @classmethod
    def base(cls, session: Session) -> Model:
        return cls(session, "the base model", session.base, session.base_fingerprint)

    @classmethod
    def reference(cls, session: Session) -> Model | None:
        if (source := session.reference) is None:
            return None
        return cls(session, "the reference", source, session.fingerprint(source.read()))

    @classmethod
    def of(cls, session: Session, checkpoint: Checkpoint) -> Model:
        name = checkpoint.name
        return cls(session, name, session.checkpoints[name], checkpoint.fingerprint)

    @property
    def is_prompt_adapter(self) -> bool:
        return self.source.kind in PROMPT_ADAPTERS

    def evaluate(self, work: Callable[[EvalContext], T]) -> T:
        """`work` with the model on the devices."""
        return self.session.runner.place(self.source, lambda placed: work(self.context(placed)))

    def context(self, placed: PlacedModel) -> EvalContext:
        runner = self.session.runner
        budget = pass_tokens(runner.batch_tokens, placed.device.type)
        return EvalContext(placed, self.session.prompter, budget, runner.advance)

    def cached(self, content: object, compute: Callable[[], T]) -> T:
        """`compute`'s JSON value. `content` is all that it depends on, besides this model."""
        protocol, device = self.session.protocol, device_kind(self.session.devices[0])
        setup = [ALGORITHM, protocol.dtype, protocol.merge_as]
        key = key_of(setup, device, self.fingerprint, content)
        return self.session.cache.get(key, compute)

    def score(self, content: object, work: Callable[[EvalContext], T]) -> T:
        """`evaluate`, through the cache."""
        return self.cached(content, lambda: self.evaluate(work))


def sound_checkpoints(session: Session, results: Results) -> list[Checkpoint]:
    """Those of the session's checkpoints that did not fail."""
    return [c for c in results.checkpoints if c.name in session.checkpoints and c.status == "ok"]
