"""A study's methods and sweeps, multiplied out for one model."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

from llm_triage.core.settings import Reading
from llm_triage.results.audit import Tags
from llm_triage.studies.document import with_line_number
from llm_triage.studies.reader import MethodLine, Model, Study, choices
from llm_triage.studies.values import Given, build, keywords
from llm_triage.training.methods import METHODS
from llm_triage.training.methods.base import Method, OutputMethod
from llm_triage.training.methods.choice import choose
from llm_triage.training.options import Training, Tuning

MOST_VARIANTS = 10_000
KINDS = (Tuning, Training, Reading)


@dataclass(frozen=True)
class Variant:
    """One run of one method."""

    name: str
    line: MethodLine
    given: Given
    options: dict[str, Any]
    """As `unlearn` takes them."""
    method: Method
    tags: Tags
    """The swept options."""


def variants(study: Study, model: Model) -> list[Variant]:
    for name, entry in model.unlearn.items():
        if study.methods and not any(_takes(line, name) for line in study.methods):
            raise entry.fault("none of the study's methods takes it. Delete the line", name)
    found: dict[str, Variant] = {}
    for line in study.methods:
        for variant in _sweep(line, model.unlearn):
            if variant.name in found:
                raise line.entry.fault(
                    "two runs would have this name. Delete a repeated value, or rename the method",
                    variant.name,
                )
            found[variant.name] = variant
    return list(found.values())


def _takes(line: MethodLine, option: str) -> bool:
    return option not in Tuning.model_fields or hasattr(METHODS[line.method], option)


def _sweep(line: MethodLine, shared: Given) -> list[Variant]:
    """A shared option goes to the methods that take it. One of the method's own has to fit."""
    for name, entry in line.options.items():
        if entry.value is not None and not _takes(line, name):
            raise entry.fault(f"{line.method} does not take it. Delete the line", name)
    given = {name: e for name, e in (shared | line.options).items() if _takes(line, name)}
    axes = {name: choices(entry) for name, entry in given.items()}
    if math.prod(map(len, axes.values())) > MOST_VARIANTS:
        raise line.entry.fault(f"sweeps over {MOST_VARIANTS:,} runs. Shorten its lists", line.name)
    made, unlayered = [], set()
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        noise = build(Tuning, point).noise
        idle_layer = issubclass(METHODS[line.method], OutputMethod) and not noise
        if idle_layer:  # only noise reads it, so it must not tell runs apart
            point.pop("layer", None)
        variant = _variant(line, point, axes)
        if not (idle_layer and len(axes.get("layer", ())) > 1 and variant.name in unlayered):
            made.append(variant)
        unlayered.add(variant.name)
    return made


def _variant(line: MethodLine, point: Given, axes: dict[str, list[Any]]) -> Variant:
    options = keywords(point, *KINDS)
    with with_line_number(line.entry, point):
        method = choose(line.method, build(Tuning, point))
    name, tags = line.name, Tags()
    for option in (option for option in point if axes[option][1:]):
        value = options.get(option, "default")
        if not isinstance(value, int | float) and not str(value).isalpha():
            value = axes[option].index(point[option]) + 1  # a text or a path goes by its place
        tags[option] = value
    words = {o: f"{v:.12g}" if isinstance(v, float) else str(v).lower() for o, v in tags.items()}
    if "noise" in tags:  # as the paper names them: npo and npo+rna
        levels = sum(bool(build(Tuning, {"noise": entry}).noise) for entry in axes["noise"])
        name += "+rna" * bool(options.get("noise"))
        if levels == 1 or not options.get("noise"):
            del words["noise"]
    name += "".join(f"_{o}{'-' * word[0].isalpha()}{word}" for o, word in words.items())
    return Variant(name, line, point, options, method, tags)
