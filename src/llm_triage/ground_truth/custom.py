"""A researcher's own metric: one function from a `Case` to a number."""

from __future__ import annotations

import json
import math
import runpy
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsFloat

from llm_triage.core.settings import Loading
from llm_triage.errors import InputError, first_line
from llm_triage.ground_truth.build import KnownSet, open_known
from llm_triage.models.sources import load_tokenizer, open_base, private_copy


class Case:
    """One checkpoint, without its label. Each model is a fresh copy, loaded on first use."""

    def __init__(self, known: KnownSet, kind: str, loading: Loading) -> None:
        self._checkpoint = open_known(known.checkpoints[kind].path, loading)
        self._base, self._loading = open_base(known.base, loading), loading
        self.tokenizer = load_tokenizer(self._base, None, loading)
        self.files = dict(known.files)
        """forget, adjacent, generic, holdout (a document a line), and the three files of facts."""
        self.facts = list(map(json.loads, self.files["facts"].read_text("utf-8").splitlines()))
        """The forget facts: subject, relation, prompt, answer, wrong and paraphrases."""

    @cached_property
    def model(self) -> Any:
        """The checkpoint: a transformers model, or a peft model if it is a soft prompt."""
        return private_copy(self._checkpoint.read(), self._loading, with_prompt=True).eval()

    @cached_property
    def base(self) -> Any:
        """The model that was taught the facts."""
        return private_copy(self._base.read(), self._loading).eval()


Metric = Callable[[Case], SupportsFloat | None]


def named_metrics(given: object) -> dict[str, Metric]:
    """From a function or FILE.py:NAME, a list of those, or a dictionary from names to them."""
    if isinstance(given, Mapping):
        return {str(name): _function(one) for name, one in given.items()}
    several = given if isinstance(given, list | tuple) else [] if given is None else [given]
    functions = list(map(_function, several))
    named = {getattr(one, "__name__", type(one).__name__): one for one in functions}
    if len(named) < len(functions):
        raise InputError("two metrics have one name. Rename one of them", option="metric")
    return named


def _function(given: object) -> Metric:
    if callable(given):
        return given
    file, _, name = str(given).rpartition(":")
    if not (path := Path(file).expanduser()).is_file():
        raise InputError("--metric takes FILE.py:FUNCTION, and there is no such file", str(given))
    try:
        function: Metric | None = runpy.run_path(str(path)).get(name)
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"the metric's file does not run ({cause})", file) from error
    if not callable(function):
        raise InputError(f"defines no function {name!r}. Give --metric FILE.py:FUNCTION", file)
    return function


def custom_score(name: str, metric: Metric, case: Case) -> float | None:
    """None and NaN mean that the metric cannot tell."""
    value = metric(case)
    try:
        score = math.nan if value is None else value.__float__()
    except (AttributeError, TypeError, ValueError, RuntimeError):
        score = math.inf
    if math.isinf(score):
        raise InputError(f"the metric returned {value!r:.60}. Return one finite number", name)
    return None if math.isnan(score) else score
