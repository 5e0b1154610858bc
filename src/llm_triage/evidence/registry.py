"""The kinds of evidence that the folders declare. Choosing among them, and assessing a run."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from pydantic import create_model

from llm_triage import evidence
from llm_triage.core.settings import (
    ROLES,
    Evidence,
    Options,
    flag,
    reject_unknown,
    suggestion,
    take,
)
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.data import is_given, no_corpus
from llm_triage.errors import InputError
from llm_triage.evidence.kind import Kind
from llm_triage.results.audit import Results
from llm_triage.session.request import Request, Selection


def _found(parent: ModuleType) -> Iterator[Kind]:
    for folder in pkgutil.iter_modules(parent.__path__, f"{parent.__name__}."):
        if folder.ispkg:
            package = importlib.import_module(folder.name)
            kinds = [package.KIND] if hasattr(package, "KIND") else getattr(package, "KINDS", [])
            yield from (replace(kind, package=folder.name) for kind in kinds)
            yield from _found(package)


_ALL = [*_found(evidence), importlib.import_module("llm_triage.deletion").KIND]
KINDS = {kind.name: kind for kind in sorted(_ALL, key=lambda kind: kind.position)}
FLAGS = [name for name, kind in KINDS.items() if kind.help]
"""The kinds that can be asked for by name."""
OPTIONS: dict[str, tuple[str, str]] = {
    typed: (name, option)
    for name, kind in KINDS.items()
    for typed, option in [
        *((f"{name}.{o}", o) for o in kind.options.model_fields),
        *kind.aliases.items(),
    ]
}
"""For each dotted option and alias, its kind and its field."""
KEYWORDS = [*FLAGS, *Evidence.model_fields, *OPTIONS]
NOTHING = "there is nothing to measure. Give --facts, or --forget and --adjacent, or --benchmark"

_SWITCHES = {f"{name}__": name for name in FLAGS}  # pydantic keeps `validate` for itself
_fields: dict[str, Any] = dict.fromkeys(_SWITCHES, (bool | None, None))
_Switches = create_model("Switches", __base__=Options, **_fields)


def select(keywords: Mapping[str, Any], only: Sequence[str] = ()) -> Selection:
    """The evidence that `keywords` ask for. With `only`, those kinds and none that is implied.

    A kind's options are dotted, or a dictionary under its name. Either asks for the kind.
    """
    flat: dict[str, Any] = dict.fromkeys(only, True)
    for key, value in keywords.items():
        if key in FLAGS and isinstance(value, Mapping):
            reject_unknown(value, KINDS[key].options)
            flat |= {key: True} | {f"{key}.{option}": one for option, one in value.items()}
        elif is_given(value):
            flat[key] = value
    given = {key: value for key, value in flat.items() if key in KEYWORDS}
    switches = take(_Switches, {f"{key}__": value for key, value in given.items()}, _SWITCHES)
    given |= {_SWITCHES[key]: on for key, on in switches.model_dump(exclude_unset=True).items()}
    dotted = {key.partition(".")[0] for key in given if "." in key}
    named = {name for name in FLAGS if given.get(name, name in dotted)}
    inputs = {key for key, value in flat.items() if not (isinstance(value, list) and not value)}
    present = named | {key for key in inputs if key not in FLAGS and flat[key] is not False}
    kinds = {}
    for name, kind in KINDS.items():
        typed = _typed(name, given)
        options = take(kind.options, {option: given[key] for option, key in typed.items()}, typed)
        implied = not only and given.get(name) is not False and present & set(kind.implied_by)
        if name in named or implied:
            kinds[name] = options
    if "max_questions" in given and not {"behaviour", "relearn"} & kinds.keys():
        raise InputError("--max-questions has no questions to limit. Add --behaviour")
    return Selection(given, take(Evidence, given), kinds, frozenset(named))


def _typed(kind: str, given: Mapping[str, Any]) -> dict[str, str]:
    """The name under which each of the kind's options was given."""
    typed: dict[str, str] = {}
    for key in (key for key in given if key in OPTIONS and OPTIONS[key][0] == kind):
        first = typed.setdefault(OPTIONS[key][1], key)
        if first != key and (given[first] is not given[key] and given[first] != given[key]):
            message = f"{flag(first)} and {flag(key)} are one option, with two values. Give one"
            raise InputError(message, option=key)
    return typed


def settle(request: Request) -> Request:
    """With the kinds that its inputs allow. An audit has the shifts by default.

    A kind that lacks an input is an error if it was asked for by name, and otherwise left out.
    """
    asked, earlier = request.evidence, request.earlier
    wanted, named, at_hand = dict(asked.kinds), set(asked.named), set[str](request.roles_at_hand())
    if earlier:
        at_hand |= {name for name, kind in KINDS.items() if _is_stored(kind, earlier)}
    elif asked.given.get("shifts") is not False:
        wanted.setdefault("shifts", Options())
        if request.protocol.model_fields_set & {"metrics", "quick"} or is_given(request.retain):
            named.add("shifts")
    has_facts_alone = find_benchmark(request.benchmark).probes and not earlier
    if has_facts_alone and asked.given.get("knowledge") is not False:
        wanted.setdefault("knowledge", KINDS["knowledge"].options())
    kinds, refusals = {}, []
    for name in (name for name in KINDS if name in wanted):
        if not (lacking := [need for need in KINDS[name].needs if need not in at_hand]):
            kinds[name] = wanted[name]
            at_hand.add(name)
        elif name in named:
            raise _lacks(name, lacking[0], bool(earlier))
        else:
            refusals.append(_lacks(name, lacking[0], bool(earlier)))
    if not kinds:
        raise refusals[0] if refusals and at_hand - {"generic"} else InputError(NOTHING)
    needs = [role for role in ROLES if any(role in KINDS[name].needs for name in kinds)]
    return replace(request, evidence=replace(asked, kinds=kinds, needs=needs))


def _is_stored(kind: Kind, results: Results) -> bool:
    return any(getattr(one, field) for one in results.checkpoints for field in kind.fields)


def _lacks(kind: str, need: str, finished: bool) -> InputError:
    if need not in ROLES:
        cure = "Audit with --forget and --adjacent"
        return InputError(f"{flag(kind)} builds on the {need}, which are not measured. {cure}")
    if finished:
        cure = f"Run the audit again with --{need}"
        return InputError(f"the run has no {need} corpus, which {flag(kind)} needs. {cure}")
    return no_corpus(need, f", which {flag(kind)} needs" * (kind != "shifts"))


def dotted(kind: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """With that kind's own options under their full names."""
    own = KINDS[kind].options.model_fields
    return {f"{kind}.{key}" if key in own else key: value for key, value in keywords.items()}


def flag_of(typed: str) -> str:
    """The kind that a user means."""
    name = typed.lower().replace("-", "_")
    if name not in FLAGS:
        known = [one.replace("_", "-") for one in FLAGS]
        raise InputError(f"there is no such kind of evidence. {suggestion(typed, known)}", typed)
    return name


def parts(module: str, name: str, kinds: Iterable[str] = KINDS) -> list[Any]:
    """That function or constant of each folder that has it, in the kinds' order."""
    folders = {KINDS[kind].package: KINDS[kind] for kind in kinds}
    return [part for kind in folders.values() if (part := kind.part(module, name)) is not None]


def assess(results: Results) -> None:
    """Work out every derived value and warning afresh. It is run after every change."""
    derived = {code for codes in parts("assess", "CODES") for code in codes}
    for warnings in (results.warnings, *(c.warnings for c in results.checkpoints)):
        warnings[:] = [notice for notice in warnings if notice.code not in derived]
    for assess_kind in parts("assess", "assess"):
        assess_kind(results)
