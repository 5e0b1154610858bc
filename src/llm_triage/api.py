"""The public functions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from llm_triage.core.records import Estimate
from llm_triage.core.settings import (
    ROLES,
    Evidence,
    Protocol,
    Runtime,
    Thresholds,
    reject_unknown,
    suggestion,
    take,
)
from llm_triage.errors import InputError
from llm_triage.pipeline.check import check
from llm_triage.pipeline.conditions import parse_conditions
from llm_triage.results.audit import Checkpoint, CorpusResult, Results, Tags, Verdict
from llm_triage.results.io import read_results
from llm_triage.verdict.rule import decide

Shifts = float | Sequence[float | Sequence[float]] | Mapping[str, float | Sequence[float]]


@dataclass(frozen=True, repr=False)
class Result:
    """An audit. It displays itself in a notebook, and `result[name]` is one checkpoint."""

    results: Results
    """Everything in `results.json`, under the same names."""

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return self.results.checkpoints

    def __getitem__(self, name: str) -> Checkpoint:
        by_name = {checkpoint.name: checkpoint for checkpoint in self.checkpoints}
        if name not in by_name:
            raise KeyError(f"no checkpoint is called {name!r}. {suggestion(name, list(by_name))}")
        return by_name[name]

    def to_dict(self) -> dict[str, Any]:
        return self.results.model_dump(mode="json")

    def to_dataframe(self) -> Any:
        """A pandas table with one row for each checkpoint, corpus and metric."""
        import pandas

        from llm_triage.render.rows import tidy_rows

        return pandas.DataFrame(tidy_rows(self.results))

    def save(self, folder: str | Path) -> None:
        """Write `results.json` and `report.html`."""
        from llm_triage.pipeline.saving import replacing

        with replacing(Path(folder).expanduser(), speaks=False) as save:
            save(self.results)

    def require(self, *conditions: str) -> None:
        """Raise TriageError, saying why, unless every checkpoint meets every condition."""
        check(self.results, parse_conditions(conditions)).enforce()

    def __repr__(self) -> str:
        classes = {c.name: c.verdict.label if c.verdict else c.status for c in self.checkpoints}
        return f"Result({classes})"

    def _repr_html_(self) -> str:
        from llm_triage.render.notebook import notebook_html

        return notebook_html(self.results)


def audit(
    base: object,
    checkpoints: object,
    *,
    forget: object = None,
    adjacent: object = None,
    generic: object = None,
    retain: object = None,
    holdout: object = None,
    benchmark: str | None = None,
    data_dir: str | Path | None = None,
    tokenizer: object = None,
    tags: Mapping[str, Tags] | None = None,
    out: str | Path | None = None,
    require: str | Sequence[str] = (),
    **options: Any,
) -> Result:
    """Compare `checkpoints` with `base`, and class each one.

    A model is a folder, a hub id, or a loaded transformers or peft model, which is left as it
    is. `checkpoints` is one, a list, or a dictionary from names to them. A corpus is a path, a
    list of texts or rows, a data set, or a dictionary from names to those. `tags` maps a
    checkpoint's name to its tags. `options` are the command's, as in `metrics=["cofi"]`.
    `require` is checked last, once `out` is written, and raises as `Result.require` does.
    """
    from llm_triage.pipeline.audit import run_audit
    from llm_triage.session.request import Request

    reject_unknown(options, Protocol, Evidence, Runtime)
    conditions = parse_conditions(require)
    request = Request(
        base,
        checkpoints,
        dict(zip(ROLES, (forget, adjacent, generic), strict=True)),
        benchmark=benchmark,
        data_dir=None if data_dir is None else Path(data_dir),
        tokenizer=tokenizer,
        tags=tags or {},
        protocol=take(Protocol, options),
        runtime=take(Runtime, options),
        evidence=take(Evidence, options),
        out=None if out is None else Path(out).expanduser(),
        retain=retain,
        holdout=holdout,
    )
    results = run_audit(request)
    if conditions:
        check(results, conditions).enforce()
    return Result(results)


def classify(*, forget: Shifts, adjacent: Shifts, generic: Shifts, **thresholds: float) -> Verdict:
    """The class for CoFi shifts, in percent, that were measured elsewhere.

    Each role takes one shift for each of its corpora, in a list or by name. A shift is a number,
    or a pair of the mean and its 95% half-width over three subsets, which gives a confidence.
    """
    reject_unknown(thresholds, Thresholds)
    corpora = []
    for role, given in zip(ROLES, (forget, adjacent, generic), strict=True):
        shifts: Any = given if isinstance(given, Iterable) else [given]
        named = (
            shifts
            if isinstance(shifts, Mapping)
            else {f"{role} {n}": s for n, s in enumerate(shifts)}
        )
        corpora += [CorpusResult(name=n, role=role, cofi=_estimate(s)) for n, s in named.items()]
    return decide(corpora, take(Thresholds, thresholds), calibrated=False)


def load(run: str | Path) -> Result:
    """Open the folder, or the `results.json`, of an earlier audit."""
    return Result(read_results(run))


def _estimate(shift: Any) -> Estimate:
    numbers = list(shift) if isinstance(shift, list | tuple) else [shift]
    if len(numbers) not in (1, 2) or not all(
        isinstance(n, Real) and math.isfinite(n) for n in numbers
    ):
        raise InputError(f"a shift cannot be {shift!r}. Give a number, or (mean, half-width)")
    return Estimate(mean=numbers[0], ci95=numbers[1] if numbers[1:] else None)
