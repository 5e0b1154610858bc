"""The conditions of `check` and `--require`. Their spelling is checked against the schema."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from llm_triage.core.records import LABELS
from llm_triage.core.settings import suggestion
from llm_triage.errors import InputError
from llm_triage.results.audit import Checkpoint

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
FORM = re.compile(rf"\s*([^<>=!]+?)\s*({'|'.join(COMPARISONS)})\s*([^<>=!]+?)\s*")
EXAMPLES = "as in 'knowledge=not-found', 'class=partially-localized' or 'verdict.confidence>=0.95'"
TRUTH = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class ClassCondition:
    text: str
    allowed: frozenset[str]


@dataclass(frozen=True)
class FindingCondition:
    text: str
    path: tuple[str, ...]
    allowed: frozenset[str]


@dataclass(frozen=True)
class NumberCondition:
    text: str
    path: tuple[str, ...]
    comparison: str
    bound: float

    def holds(self, value: float) -> bool:
        return COMPARISONS[self.comparison](value, self.bound)


Condition = ClassCondition | FindingCondition | NumberCondition


def parse_conditions(texts: str | Iterable[str]) -> list[Condition]:
    return [_parse(str(text)) for text in ([texts] if isinstance(texts, str) else texts)]


def _parse(text: str) -> Condition:
    if not (form := FORM.fullmatch(text)):
        raise InputError(
            f"this is not a condition. Write one in quotes, since a shell takes < and > for "
            f"itself, {EXAMPLES}",
            text,
        )
    left, comparison, right = form.groups()
    if left in ("class", "verdict.label"):
        right = right.replace("localised", "localized")
        return ClassCondition(text, _allowed(text, comparison, right, "class", LABELS))
    path = tuple(left.split("."))
    if path[1:] in ((), ("finding",), ("answer",)) and (findings := _findings(path[0])):
        allowed = _allowed(text, comparison, right, path[0], findings)
        return FindingCondition(text, (path[0], "finding"), allowed)
    _check_path(text, path)
    try:
        bound = TRUTH[right.lower()] if right.lower() in TRUTH else float(right)
    except ValueError:
        bound = math.nan
    if not math.isfinite(bound):
        raise InputError("this must end in a number, such as 0.95, or in true or false", text)
    return NumberCondition(text, path, comparison, bound)


def _findings(field: str) -> list[str]:
    """Those that a checkpoint's record of this name can have."""
    records = _inside(Checkpoint, field)
    kinds = (kind for one in records for kind in _inside(one, "finding") or _inside(one, "answer"))
    return [name for kind in kinds if get_origin(kind) is Literal for name in get_args(kind)]


def _allowed(
    text: str, comparison: str, right: str, left: str, known: Sequence[str]
) -> frozenset[str]:
    noun, nouns = ("class", "classes") if left == "class" else ("finding", "findings")
    if comparison not in ("=", "==", "!="):
        raise InputError(f"{nouns} have no order. Write {left}=LABEL or {left}!=LABEL", text)
    labels = {label.strip() for label in right.split(",")}
    for label in sorted(labels - set(known)):
        raise InputError(f"there is no such {noun}. {suggestion(label, list(known))}", text)
    return frozenset(set(known) - labels if comparison == "!=" else labels)


def _check_path(text: str, path: tuple[str, ...]) -> None:
    kinds: list[Any] = [Checkpoint]
    for depth, step in enumerate(path):
        inner = [found for kind in kinds for found in _inside(kind, step)]
        if not inner:
            known = _steps(kinds) + ["class"] * (depth == 0)
            owner = f"what comes before {step!r}" if depth else "a checkpoint"
            cure = suggestion(step, known) if known else "End the path there"
            raise InputError(f"{owner} has no such field. {cure}", text)
        kinds = inner
    if not {int, float, bool} & {kind for kind in kinds if isinstance(kind, type)}:
        further = _steps(kinds)
        cure = f"Go on to one of {', '.join(further)}" if further else f"Name one, {EXAMPLES}"
        raise InputError(f"the path does not lead to a number. {cure}", text)


def _alternatives(kind: Any) -> list[Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _alternatives(arguments[0])
    if origin in (Union, UnionType):
        return [one for argument in arguments for one in _alternatives(argument)]
    return [] if kind is NoneType else [kind]


def _fields(kind: Any) -> dict[str, Any] | None:
    """The steps that lead on from a type, or None where the user's names do."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is dict and get_origin(arguments[0]) is Literal:
        return dict.fromkeys([*get_args(arguments[0]), "*"], arguments[1])
    if origin in (dict, list):
        return None
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return {}


def _inside(kind: Any, step: str) -> list[Any]:
    fields = _fields(kind)
    if fields is None:
        return _alternatives(get_args(kind)[-1]) if step else []
    return _alternatives(fields[step]) if step in fields else []


def _steps(kinds: list[Any]) -> list[str]:
    return [step for kind in kinds for step in _fields(kind) or ["*"] * (_fields(kind) is None)]
