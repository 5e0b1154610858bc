"""What a kind of evidence declares about itself. Nothing here imports torch."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from llm_triage.core.settings import Options

if TYPE_CHECKING:  # the results import each kind's record, and so this module
    from llm_triage.results.audit import Checkpoint, Results
    from llm_triage.session.request import Selection

Row = Mapping[str, object]
"""Of a kind's CSV file."""


@dataclass(frozen=True)
class Need:
    """Something that `fetch` stages: a model's id or folder, or a hub data set."""

    kind: Literal["model", "checkpoint", "tokenizer", "embedder", "data set"]
    source: Any


@dataclass(frozen=True)
class Kind:
    """The `KIND` of a folder in `evidence/`, or one of its `KINDS`. Each module is optional:

    - `record`: what `results.json` stores.
    - `measure`: `plan(session, options)` checks the inputs and returns a `Measurement`, or None
      if there is nothing to measure. It alone, with what it imports, may import torch.
      `assumed_cost(options, checkpoints)` is its cost on typical inputs, for a plan without any.
    - `assess`: `assess(results)` derives values and warnings from the stored numbers alone.
      `CODES` lists those warnings, which are removed before each call.
    - `views`: `answer(group)` and `main_figures(view, group)` for what stands before everything
      else, `COLUMNS` and `COLUMNS_CAPTION` for the main table, `sections(view)` for the
      page, `summary(checkpoint, run)` for the lines under a verdict, `terminal(view)` for further
      blocks, and for tables `numbers(checkpoint)` and `run_numbers(run)`, which give
      (metric, item, value) from lists other than of corpora. `pages(run)` gives further pages.
    """

    name: str
    """Its flag, and the start of its options: --relearn, --relearn.lr."""
    position: int
    """Kinds run, and stand on the page, in this order."""
    help: str | None = None
    """The --help of its flag. None: it has no flag."""
    options: type[Options] = Options
    fields: tuple[str, ...] = ()
    """Where a checkpoint stores it."""
    run_fields: tuple[str, ...] = ()
    """Where the run stores it."""
    needs: tuple[str, ...] = ()
    """The roles of the corpora that it reads, and the kinds whose records it builds on."""
    implied_by: tuple[str, ...] = ()
    """Other options that ask for it."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Undotted names, and the options that they stand for."""
    warnings: tuple[str, ...] = ()
    """The codes of the warnings that `measure` gives. They are kept with its records."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """For a step of a condition's path, what measures it. Default, for `fields`: its flag."""
    csv: str | None = None
    """The file in the run's folder that takes its rows."""
    any_protocol: bool = False
    """It concerns the base and the corpora alone, so it outlives a change of the protocol."""
    downloads: Callable[[Selection, str | None], Iterable[Need]] = lambda asked, benchmark: ()
    without_models: Callable[[Results, list[Checkpoint], Any], bool] | None = None
    """Adds what needs no model to a finished run, and says if the options ask for no more."""
    measure: str = "measure"
    """The name of that module. The kinds of one folder each have their own, and share the rest."""
    package: str = ""
    """Its folder, which the registry fills in."""

    @property
    def failed(self) -> str:
        """The code of its warning on failure."""
        return f"{self.name.replace('_', '-')}-failed"

    def part(self, module: str, name: str) -> Any | None:
        """A function or constant of one of its modules, if it has that."""
        path = f"{self.package}.{self.measure if module == 'measure' else module}"
        return getattr(importlib.import_module(path), name, None) if find_spec(path) else None
