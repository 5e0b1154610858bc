"""Which probes run, each one's part of the false alarms, and the one policy on failure."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from llm_triage.core.importing import import_class
from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import suggestion
from llm_triage.errors import InputError, ResourceError
from llm_triage.models.devices import is_out_of_memory
from llm_triage.probes import builtin
from llm_triage.probes.probe import Probe

T = TypeVar("T")
DEFAULT = "default"


def _found() -> dict[str, Probe]:
    names = (f"{builtin.__name__}.{one.name}" for one in pkgutil.iter_modules(builtin.__path__))
    probes = [
        value()
        for module in map(importlib.import_module, names)
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Probe)
        and value.__module__ == module.__name__
    ]
    return {probe.name: probe for probe in sorted(probes, key=lambda probe: probe.position)}


PROBES = _found()
DEFAULTS = [name for name, probe in PROBES.items() if probe.by_default]


def choose(names: Iterable[str], taken: Iterable[str] = ()) -> list[Probe]:
    """Built-in names, `default` and MODULE:CLASS, in the order of running. `contrast` is first."""
    chosen = {"contrast": PROBES["contrast"]}
    for name in (one for typed in names for one in (DEFAULTS if typed == DEFAULT else [typed])):
        if ":" in name:
            probe = import_class(name, Path.cwd(), Probe)()
            if not all(isinstance(getattr(probe, one, None), str) for one in ("name", "sentence")):
                raise InputError("give this probe a name and a sentence", name)
            if probe.name in (*PROBES, *chosen, *taken):
                raise InputError(
                    "another probe, or a column, has its name. Give it one of its own", name
                )
        elif name in PROBES:
            probe = PROBES[name]
        else:
            hint = suggestion(name, [*PROBES, DEFAULT])
            raise InputError(f"there is no such probe. {hint} (your own is MODULE:CLASS)", name)
        chosen[probe.name] = probe
    first, *others = chosen.values()
    return [first, *sorted(others, key=lambda probe: probe.position)]


def levels(probes: Iterable[Probe], total: float) -> dict[str, float]:
    """Each one's chance of a false alarm. It is fixed beforehand, so stopping changes no test."""
    weights = {probe.name: probe.weight for probe in probes}
    return {name: total * weight / sum(weights.values()) for name, weight in weights.items()}


def run_probes(
    probes: Sequence[Probe], test: Callable[[Probe], T], failed: dict[str, Notice]
) -> Iterator[tuple[Probe, T]]:
    """Each probe with its outcome, until the caller has seen enough.

    A failure goes into `failed`, which must bar a pass, and a later probe may still find the
    facts. A full disk or memory stops the run, since it would fail the others too.
    """
    for probe in probes:
        try:
            outcome = test(probe)
        except (ResourceError, OSError):
            raise
        except Exception as error:
            if is_out_of_memory(error):
                raise ResourceError(
                    "memory ran out in a probe. Use --dtype bfloat16, --knowledge.train lora or a "
                    "smaller --batch-tokens: finished work is kept"
                ) from error
            logger.debug(f"The probe {probe.name} failed", exc_info=True)
            failed[probe.name] = Notice.of(error)
        else:
            yield probe, outcome
