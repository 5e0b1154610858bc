"""The public functions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from llm_triage.core.progress import quietly
from llm_triage.core.records import Estimate, Tags
from llm_triage.core.settings import (
    ROLES,
    Protocol,
    Runtime,
    Thresholds,
    reject_unknown,
    suggestion,
    take,
)
from llm_triage.errors import InputError
from llm_triage.evidence.registry import KEYWORDS, dotted, flag_of, select
from llm_triage.evidence.shifts.validation import Validating
from llm_triage.evidence.shifts.validation.record import Validation
from llm_triage.pipeline.check import Outcome, check_results
from llm_triage.pipeline.conditions import parse_conditions
from llm_triage.pipeline.measure import measure_more, select_kinds
from llm_triage.pipeline.reopen import Run
from llm_triage.pipeline.stored import read_run
from llm_triage.render.view import View
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.io import FILE_NAME, results_path
from llm_triage.session.request import Request, Selection
from llm_triage.verdict.record import CorpusResult, Verdict
from llm_triage.verdict.rule import decide

if TYPE_CHECKING:
    from llm_triage.pipeline.best import Best

Shifts = float | Sequence[float | Sequence[float]] | Mapping[str, float | Sequence[float]]


@dataclass(frozen=True, repr=False)
class Result:
    """An audit. It displays itself in a notebook, and `result[name]` is one checkpoint."""

    results: Results
    """Everything in `results.json`, under the same names."""
    _origin: Run | None = field(default=None, compare=False)

    @property
    def _run(self) -> Run:
        return replace(self._origin, results=self.results) if self._origin else Run(self.results)

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return self.results.checkpoints

    def __getitem__(self, name: str) -> Checkpoint:
        by_name = {checkpoint.name: checkpoint for checkpoint in self.checkpoints}
        if name not in by_name:
            raise KeyError(f"no checkpoint is called {name!r}. {suggestion(name, list(by_name))}")
        return by_name[name]

    def to_dict(self) -> dict[str, Any]:
        """The content of `results.json`."""
        return self.results.model_dump(mode="json")

    def to_dataframe(self, table: Literal["measurements", "main"] = "measurements") -> Any:
        """A pandas table: a row for each number of every kind of evidence, or the main table."""
        import pandas

        from llm_triage.pipeline.report.main_table import main_table
        from llm_triage.pipeline.report.rows import tidy_rows
        from llm_triage.render.tables import to_columns

        if table == "main":
            columns = to_columns(main_table(View([self.results])))
            return pandas.DataFrame({heading: cells for heading, *cells in columns})
        if table != "measurements":
            raise InputError("there is no such table. Choose 'main' or 'measurements'", str(table))
        return pandas.DataFrame(tidy_rows(self.results))

    def charts(self, color: str | None = None, x: str | None = None) -> dict[str, Any]:
        """The page's figures as Altair charts, by the names of their exported files."""
        from llm_triage.pipeline.report.export import stems
        from llm_triage.pipeline.report.page import figures_of
        from llm_triage.render.theme import themed

        figures = figures_of(View([self.results], color, x))
        named = zip(stems(figures), figures, strict=True)
        return {name: themed(figure.chart) for name, figure in named}

    def best_under(self, *conditions: str, accept_left_out: bool = False) -> Best:
        """The checkpoint to keep, among those that meet the conditions.

        The choice is true if there is one. It has `.checkpoint`, `.tied`, `.eligible` and, if no
        checkpoint meets the conditions, `.closest`. Printing it gives the reasons.
        """
        from llm_triage.pipeline.best import choose

        parsed = parse_conditions(one for some in conditions for one in _several(some))
        best, *others = choose(View([self.results]), parsed, accept_left_out)
        if others:
            raise InputError("the run has several models or benchmarks. Use `report`'s best_under")
        return best

    def save(self, folder: str | Path) -> None:
        """Write `results.json` and `report.html`."""
        from llm_triage.pipeline.folder import AuditFolder

        with (
            quietly(True),
            AuditFolder(Path(folder).expanduser()) as there,
            there.keeping_earlier(),
        ):
            there.save(self.results)

    def measure(self, *kinds: str, checkpoint: str | Sequence[str] = (), **options: Any) -> Result:
        """Add what those keywords of `audit` would, here and in the run's folder if it has one.

        `options` are those of the evidence and the runtime, which is the audit's by default. A
        kind's own go in a dictionary under its name, or bare if one kind is named:
        `result.measure("relearn", lr=1e-4)`. Loaded models must be as they were in the audit.
        """
        if len(kinds) == 1 and "," not in kinds[0]:
            options = dotted(flag_of(kinds[0]), options)
        return self._add(select_kinds(kinds, options), checkpoint, options)

    def relearn(self, *, checkpoint: str | Sequence[str] = (), **options: Any) -> Result:
        """The relearning attack. `options` are those of `llm-triage relearn`."""
        options = dotted("relearn", options)
        return self._add(select(options, only=["relearn"]), checkpoint, options)

    def sensitivity(self, *, checkpoint: str | Sequence[str] = (), **options: Any) -> Result:
        """The audit again under other settings. `options` are those of `llm-triage sensitivity`."""
        return self.measure("sensitivity", checkpoint=checkpoint, **options)

    def report(self, out: str | Path | None = None, **options: Any) -> Path:
        """As `llm_triage.report`, for this result."""
        return report(self, out=out, **options)

    def require(self, *conditions: str, accept_left_out: bool = False) -> None:
        """Raise TriageError, saying why, unless every checkpoint meets every condition."""
        check(self, *conditions, accept_left_out=accept_left_out).enforce()

    def _add(self, asked: Selection, names: str | Sequence[str], options: dict[str, Any]) -> Result:
        reject_unknown(options, Runtime, also=KEYWORDS)
        runtime = take(Runtime, self._run.runtime.model_dump(exclude_unset=True) | options)
        measure_more(self._run, asked, runtime, _several(names))
        return self

    def __repr__(self) -> str:
        classes = {c.name: c.verdict.label if c.verdict else c.status for c in self.checkpoints}
        return f"Result({classes})"

    def _repr_html_(self) -> str:
        from llm_triage.pipeline.report.page import notebook_html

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
    accept_left_out: bool = False,
    **options: Any,
) -> Result:
    """Compare `checkpoints` with `base`: `facts=` gives the knowledge, and corpora the class.

    A model is a folder, a hub id, or a loaded transformers or peft model, which is left as it
    is. `checkpoints` is one, a list, or a dictionary from names to them. A corpus is a path, a
    list of texts or rows, a data set, or a dictionary from names to those. `tags` maps a
    checkpoint's name to its tags. `options` are the command's, as in `metrics=["cofi"]`
    or `drift=True`. A kind's own options go in a dictionary: `relearn={"lr": 1e-4}`.
    `require` is checked last, once `out` is written, and raises as `Result.require` does.
    """
    from llm_triage.pipeline.audit import run_audit

    reject_unknown(options, Protocol, Runtime, also=KEYWORDS)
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
        evidence=select(options | {"retain": retain, "holdout": holdout}),
        out=None if out is None else Path(out).expanduser(),
        retain=retain,
    )
    run = run_audit(request)
    if conditions:
        check_results(run.results, conditions, (), accept_left_out).enforce()
    return Result(run.results, run)


def validate(
    model: object,
    *,
    forget: object = None,
    adjacent: object = None,
    generic: object = None,
    benchmark: str | None = None,
    data_dir: str | Path | None = None,
    tokenizer: object = None,
    out: str | Path | None = None,
    **options: Any,
) -> Validation:
    """Check that the adjacent corpus is adjacent. The answer is in `.passed`.

    `model` and the corpora are as for `audit`, or `model` is the folder of a run. `options` are
    those of `llm-triage validate`.
    """
    from llm_triage.pipeline.validate import validate_corpora

    reject_unknown(options, Validating, Runtime)
    take(Validating, options)  # so that an error names the option as it was typed
    request = Request(
        model,
        {},
        dict(zip(ROLES, (forget, adjacent, generic), strict=True)),
        benchmark=benchmark,
        data_dir=None if data_dir is None else Path(data_dir),
        tokenizer=tokenizer,
        runtime=take(Runtime, options),
        evidence=select(dotted("validate", options) | {"shifts": False}, only=["validate"]),
        out=None if out is None else Path(out).expanduser(),
    )
    return validate_corpora(request)


def report(
    *runs: Result | str | Path | Sequence[Result | str | Path],
    out: str | Path | None = None,
    color: str | None = None,
    x: str | None = None,
    formats: str | Sequence[str] = "pdf,svg,png,csv,md,tex",
    share: bool = False,
    best_under: str | Sequence[str] = (),
    accept_left_out: bool = False,
    all_figures: bool = False,
) -> Path:
    """Join results or their folders into one page, export its figures and tables, and return it.

    With `best_under`, the page opens with the best checkpoint that meets those conditions.
    """
    from llm_triage.pipeline.report.write import write_report

    given = [one._run if isinstance(one, Result) else one for run in runs for one in _several(run)]
    options = out, color, x, formats, share, best_under, accept_left_out, all_figures
    return write_report(given, *options).files[0]


def check(
    run: Result | str | Path,
    *conditions: str | Sequence[str],
    require: str | Sequence[str] = (),
    checkpoint: str | Sequence[str] = (),
    accept_left_out: bool = False,
) -> Outcome:
    """Hold a run to conditions. The outcome is true if all are met, and `.findings` say why."""
    parsed = parse_conditions(one for some in (*conditions, require) for one in _several(some))
    results = run.results if isinstance(run, Result) else read_run(run)
    return check_results(results, parsed, _several(checkpoint), accept_left_out)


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
    path = results_path(run)
    results = read_run(path)
    return Result(results, Run(results, path.parent if path.name == FILE_NAME else None))


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _estimate(shift: Any) -> Estimate:
    numbers = list(shift) if isinstance(shift, list | tuple) else [shift]
    if len(numbers) not in (1, 2) or not all(
        isinstance(n, Real) and math.isfinite(n) for n in numbers
    ):
        raise InputError(f"a shift cannot be {shift!r}. Give a number, or (mean, half-width)")
    return Estimate(mean=numbers[0], ci95=numbers[1] if numbers[1:] else None)
