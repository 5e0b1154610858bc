"""From what the caller named to a method with its settings."""

from __future__ import annotations

import copy
import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from llm_triage.core.importing import SOURCE_HASHES, import_class
from llm_triage.core.progress import logger
from llm_triage.core.settings import flag
from llm_triage.errors import InputError, first_line
from llm_triage.training.methods import METHODS
from llm_triage.training.methods.base import Method
from llm_triage.training.options import Tuning, method_name


def choose(given: object, tuning: Tuning) -> Method:
    """`given` is a name, MODULE:CLASS, a subclass of Method, or an instance (not changed)."""
    method = _instance(given)
    method.name, method.state = method.name or type(method).__name__, {}
    for option, value in tuning.model_dump(exclude_none=True).items():
        if hasattr(method, option):
            setattr(method, option, value)
        elif option == "noise" and value:
            able = ", ".join(name for name, kind in METHODS.items() if hasattr(kind, "noise"))
            raise InputError(
                f"this method takes no noise. Drop --noise, or choose from {able}", option="noise"
            )
        elif option != "noise":
            logger.warning(f"{method.name} does not use {flag(option)}")
    method.settle()
    return method


def method_class(spec: str, folder: Path = Path()) -> type[Method]:
    name = method_name(spec)
    return METHODS.get(name) or import_class(name, folder, Method)  # type: ignore[type-abstract]


def _instance(given: object) -> Method:
    if isinstance(given, str):
        given = method_class(given)
    if isinstance(given, Method):
        method = copy.copy(given)
    elif not (isinstance(given, type) and issubclass(given, Method)):
        raise InputError("a method is a name such as 'npo', or a subclass of llm_triage.Method")
    elif inspect.isabstract(given):
        raise InputError("this method has no loss. Define forget_loss(learner, batch)", given)
    else:
        try:
            method = given()
        except TypeError as error:
            message = f"cannot be made without arguments ({first_line(error)}). Give them defaults"
            raise InputError(message, given.__name__) from error
    if not any("name" in vars(owner) for owner in (method, type(method))):
        method.name = ""  # a subclass of NPO is not NPO
    return method


def describe(method: Method) -> dict[str, Any]:
    """Its settings and, for a method that is not ours, a fingerprint of its code."""
    values = {
        name: inspect.getattr_static(method, name)
        for name in dir(method)
        if not name.startswith(("_", "needs_", "training_")) and name not in ("name", "state")
    }
    settings = {name: _plain(v) for name, v in values.items() if not hasattr(v, "__get__")}
    if not method.scaled_defaults:  # so that a run from before this option is still the same run
        del settings["scaled_defaults"]
    if type(method) not in METHODS.values():
        owners = [k for k in type(method).__mro__ if not k.__module__.startswith("llm_triage.")]
        members = [getattr(m, "fget", m) for owner in owners for m in vars(owner).values()]
        code = [part for member in members for part in _parts(inspect.unwrap(member))]
        if type(method) in SOURCE_HASHES:
            code.append(SOURCE_HASHES[type(method)])
        settings["code"] = hashlib.sha256(repr(code).encode()).hexdigest()
    return {"method": method.name, **settings}


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else repr(value)


def _parts(member: object) -> Iterator[object]:
    """What a function does, whatever file or notebook cell it stands in."""
    code = getattr(member, "__code__", member)
    if isinstance(code, CodeType):
        yield code.co_code, code.co_names
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from _parts(constant)
            else:
                yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
        for cell in getattr(member, "__closure__", None) or ():
            if isinstance(cell.cell_contents, str | int | float):
                yield cell.cell_contents
