"""Audit LLM unlearning. The names in `__all__` are the public API; submodules are internal."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from llm_triage.core import allocation as _allocation
from llm_triage.errors import InputError, TriageError
from llm_triage.version import __version__

if TYPE_CHECKING:
    from llm_triage.api import Result, audit, check, classify, load, report, validate
    from llm_triage.callback import TriageCallback
    from llm_triage.deletion.api import deletion, deletions
    from llm_triage.ground_truth.run import ground_truth
    from llm_triage.probes.probe import Probe
    from llm_triage.removal.run import remove
    from llm_triage.studies.api import study
    from llm_triage.training.finetune import finetune
    from llm_triage.training.methods.base import Method
    from llm_triage.training.unlearn import unlearn

_allocation.set_defaults()

# Imported on first use, so that `import llm_triage` does not wait for torch.
_HOMES = {
    "Probe": "probes.probe",
    "Method": "training.methods.base",
    "remove": "removal.run",
    "finetune": "training.finetune",
    "unlearn": "training.unlearn",
    "Result": "api",
    "TriageCallback": "callback",
    "audit": "api",
    "check": "api",
    "classify": "api",
    "deletion": "deletion.api",
    "deletions": "deletion.api",
    "ground_truth": "ground_truth.run",
    "load": "api",
    "report": "api",
    "study": "studies.api",
    "validate": "api",
}

__all__ = [
    "InputError",
    "Method",
    "Probe",
    "Result",
    "TriageCallback",
    "TriageError",
    "__version__",
    "audit",
    "check",
    "classify",
    "deletion",
    "deletions",
    "finetune",
    "ground_truth",
    "load",
    "remove",
    "report",
    "study",
    "unlearn",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        """Importing a subpackage would replace the public function that has its name."""
        if name not in _HOMES or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
