"""A study's methods and sweeps, multiplied out for one model."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

from llm_triage.core import limits
from llm_triage.core.records import Tags
from llm_triage.core.settings import Reading
from llm_triage.studies.document import with_line_number
from llm_triage.studies.reader import MethodSection, ModelSection, Study
from llm_triage.studies.values import Given, build, choices, keywords
from llm_triage.training.methods.base import Method, OutputMethod
from llm_triage.training.methods.choice import choose, method_class
from llm_triage.training.options import Training, Tuning

KINDS = (Tuning, Training, Reading)


@dataclass(frozen=True)
class Variant:
    """One run of one method."""

    name: str
    line: MethodSection
    given: Given
    options: dict[str, Any]
    """As `unlearn` takes them."""
    method: Method
    tags: Tags
    """The swept options."""


def variants(study: Study, model: ModelSection) -> list[Variant]:
    kinds = []
    for line in study.methods:
        with with_line_number(line.name):
            kinds.append(method_class(line.method, line.name.file.parent))
    runs = 0
    for line, kind in zip(study.methods, kinds, strict=True):
        for one in study.models:
            runs += math.prod(map(len, _axes(line, kind, one.unlearn).values()))
        if runs > limits.STUDY_RUNS.most:
            raise line.name.fault(limits.STUDY_RUNS.message, line.name)
    for name in model.unlearn:
        if kinds and not any(_takes(kind, name) for kind in kinds):
            raise name.fault("none of the study's methods takes it. Delete the line", name)
    found: dict[str, Variant] = {}
    for line, kind in zip(study.methods, kinds, strict=True):
        for variant in _sweep(line, kind, model.unlearn):
            if variant.name in found:
                raise line.name.fault(
                    "two runs would have this name. Delete a repeated value, or rename the method",
                    variant.name,
                )
            found[variant.name] = variant
    return list(found.values())


def _takes(kind: type[Method], option: str) -> bool:
    return option not in Tuning.model_fields or hasattr(kind, option)


def _axes(line: MethodSection, kind: type[Method], shared: Given) -> dict[str, list[Any]]:
    given = (shared | line.options).items()
    return {str(name): choices(name, node) for name, node in given if _takes(kind, name)}


def _sweep(line: MethodSection, kind: type[Method], shared: Given) -> list[Variant]:
    """A shared option goes to the methods that take it. One of the method's own has to fit."""
    for name, node in line.options.items():
        if node is not None and not _takes(kind, name):
            raise node.fault(f"{line.method} does not take it. Delete the line", name)
    axes = _axes(line, kind, shared)
    made, unlayered = [], set()
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        noise = build(Tuning, point).noise
        idle_layer = issubclass(kind, OutputMethod) and not noise
        if idle_layer:  # only noise reads it, so it must not tell runs apart
            point.pop("layer", None)
        variant = _variant(line, kind, point, axes)
        if not (idle_layer and len(axes.get("layer", ())) > 1 and variant.name in unlayered):
            made.append(variant)
        unlayered.add(variant.name)
    return made


def _variant(
    line: MethodSection, kind: type[Method], point: Given, axes: dict[str, list[Any]]
) -> Variant:
    options = keywords(point, *KINDS)
    with with_line_number(line.name, point):
        method = choose(kind, build(Tuning, point))
    name, tags = str(line.name), Tags()
    for option in (option for option in point if len(axes[option]) > 1):
        value = options.get(option, "default")
        if not isinstance(value, int | float) and not str(value).isalpha():
            value = axes[option].index(point[option]) + 1  # a text or a path goes by its place
        tags[option] = value
    words = {o: f"{v:.12g}" if isinstance(v, float) else str(v).lower() for o, v in tags.items()}
    if "noise" in tags:  # as the paper names them: npo and npo+rna
        levels = sum(bool(build(Tuning, {"noise": node}).noise) for node in axes["noise"])
        name += "+rna" if options.get("noise") else ""
        if levels == 1 or not options.get("noise"):
            del words["noise"]
    name += "".join(f"_{o}-{w}" if w[0].isalpha() else f"_{o}{w}" for o, w in words.items())
    return Variant(name, line, point, options, method, tags)
