"""What a kind of evidence does with each model. `pipeline/driver.py` owns the loop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager

from llm_triage.core.records import Notice, add_new, on_failure
from llm_triage.evidence.kind import Kind, Row
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model


class Measurement:
    """One kind of evidence, planned for one session. Making one checks its inputs.

    The driver calls `on_base`, `on_reference` and then `on_checkpoint` for each checkpoint.
    Whatever they raise becomes a warning, and only the base's failure stops the others.
    """

    label = "Measuring"
    """For the progress bar."""
    cost: float = 0
    """For one model, in tokens passed forwards. A token that is trained on counts three times."""
    host_bytes = 0
    """What it holds beside the model, for the forecast."""
    uses_reference = False
    warnings: Sequence[Notice] = ()
    """On its inputs."""
    columns: Sequence[str] = ()
    """Of its kind's CSV file. The first is the checkpoint."""

    def on_base(self, base: Model, results: Results) -> None:
        """Score the base, or do work that concerns the whole run."""

    def on_reference(self, reference: Model, results: Results) -> None:
        """Called only with `uses_reference`, and if there is one."""

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> Iterable[Row] | None:
        """Fill in the checkpoint's record, and return any rows for the CSV file."""
        return None

    def owns(self, row: Row) -> bool:
        """Whether a row of a CSV file that two kinds share is this one's."""
        return True

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        return self.cost * (1 + reference + checkpoints)

    def seconds(self, checkpoints: int, a_token: float) -> float:
        """The forecast, given the measured seconds of a token that is passed forwards."""
        return a_token * self.total_cost(checkpoints, self.uses_reference)


class Joint(Measurement):
    """For a kind whose outer loop is not over the models. What it raises stops the run."""

    def on_all(self, checkpoints: list[Checkpoint], results: Results) -> None:
        """Fill in the records of these checkpoints and of the run, in place of the three calls."""
        raise NotImplementedError


def warn_on_failure(warnings: list[Notice], kind: Kind, whose: str) -> AbstractContextManager[None]:
    """A failure leaves the evidence unmeasured, which no condition on it passes."""

    def warn(error: Notice) -> None:
        message = (
            f"{whose} could not be measured for {kind.name.replace('_', ' ')}: {error.message}"
        )
        add_new(warnings, [Notice(code=kind.failed, message=message, subjects=error.subjects)])

    return on_failure(warn)
