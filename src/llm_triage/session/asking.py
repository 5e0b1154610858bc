"""Putting the same questions to each of a job's models, and keeping the answers' scores."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from llm_triage.core.cache import key_of
from llm_triage.core.progress import Advance, progress
from llm_triage.core.records import Notice
from llm_triage.curvature.engine import Engine
from llm_triage.data.encoding import Sample
from llm_triage.data.questions import QuestionSet
from llm_triage.errors import InputError, TriageError, first_line, import_extra
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.models.compatibility import vocabulary
from llm_triage.models.devices import device_kind
from llm_triage.models.sources import Source
from llm_triage.session.runner import Runner
from llm_triage.session.session import Session

if TYPE_CHECKING:
    from llm_triage.inference.multiple_choice import MultipleChoiceTask

T = TypeVar("T")
ALGORITHM = 1  # raise it when a change moves any score


def exam_of(sets: Sequence[QuestionSet], prompter: Prompter) -> MultipleChoiceTask:
    import_extra("lm_eval.api.task", "behaviour")
    from llm_triage.inference.multiple_choice import MultipleChoiceTask

    return MultipleChoiceTask(sets, prompter)


def check_samples(session: Session, samples: Sequence[Sample]) -> list[Notice]:
    """Refuse ids that a model lacks, and warn of prompts that will be cut."""
    largest = max(max(sample.ids) for sample in samples)
    if any(largest >= vocabulary(s.shape) for s in (session.base, *session.checkpoints.values())):
        raise InputError(
            "the questions have tokens that a model has no embedding for. Check --tokenizer"
        )
    if not (long := sum(len(sample.ids) > session.context for sample in samples)):
        return []
    message = (
        f"{long} of {len(samples)} prompts are longer than the model's context of "
        f"{session.context} tokens, and lose their start"
    )
    return [Notice(code="prompts-cut", message=message)]


def remembered(session: Session, fingerprint: str | None, content: str, work: Callable[[], T]) -> T:
    """`work`'s JSON value, from the cache if this model has done this `content` before."""
    setup = [ALGORITHM, session.protocol.dtype, session.protocol.merge_as]
    key = key_of(
        "behaviour", setup, device_kind(session.placement.devices[0]), fingerprint, content
    )
    value: T | None = session.cache.read(key)
    if value is None:
        session.cache.write(key, value := work())
    return value


@contextmanager
def excused(warnings: list[Notice], code: str, what: str) -> Iterator[None]:
    """A failure becomes a warning: the verdict stands, and the other checkpoints go on."""
    try:
        yield
    except TriageError as error:
        warnings.append(
            Notice(code=code, message=f"{what}: {error.message}", subjects=error.subjects)
        )
    except Exception as error:
        message = f"{what}: running the model raised {type(error).__name__}"
        warnings.append(Notice(code=code, message=message, subjects=[first_line(error)]))


@dataclass(frozen=True)
class Asker(Generic[T]):
    session: Session
    prompter: Prompter
    work: Callable[[EvalContext], T]
    content: str
    """A fingerprint of all that `work` depends on, besides the model."""
    cost: int
    """Tokens for one model."""

    @contextmanager
    def asking(self, label: str, models: int) -> Iterator[Callable[[Source, str | None], T]]:
        """Yield `ask(source, fingerprint)`."""
        runner = Runner(self.session)
        with progress(label, models * self.cost) as advance:
            yield lambda source, fingerprint: remembered(
                self.session, fingerprint, self.content, lambda: self._ask(runner, source, advance)
            )

    def _ask(self, runner: Runner, source: Source, advance: Advance) -> T:
        def work(engine: Engine) -> T:
            return self.work(EvalContext(engine.placed, self.prompter, engine.pass_tokens, advance))

        return runner.run(source, work)
