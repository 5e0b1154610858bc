"""A copy for outsiders. The schema's PRIVATE mark decides what goes, so new records are covered."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from llm_triage.core.ownership import EXPORTS
from llm_triage.core.records import Notice, Tags
from llm_triage.core.settings import ROLES, Options
from llm_triage.data.benchmarks import BENCHMARKS
from llm_triage.errors import InputError
from llm_triage.pipeline.report import public
from llm_triage.pipeline.report.export import export
from llm_triage.render.view import View
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.io import FILE_NAME, write_results

WITHHELD = "(withheld)"
SHARED = Notice(
    code="shared",
    message="This is a copy for outsiders: names, paths, ids and text were replaced or left out",
)
# Fields that name the same kind of thing get the same labels.
KINDS = {
    ("Checkpoint", "name"): "checkpoint",
    ("Base", "source"): "model",
    ("CorpusInfo", "name"): "corpus",
    ("CorpusResult", "name"): "corpus",
    ("Topic", "name"): "corpus",
    ("FileRead", "name"): "file",
}
SINGULARS = {"corpus": "corpus", "corpora": "corpus", "people": "person", "copies": "copy"}
PATH = re.compile(r"(?:[~.]*/|[A-Za-z]:\\)?(?:[\w.@-]+[/\\])+[\w.@-]+|[\w.-]+@[\w.-]+")


def write_shared(
    view: View, folder: Path, formats: Sequence[str], all_figures: bool = False
) -> list[Path]:
    """The page, its exports, and a results.json for each run."""
    if folder.exists() and any(folder.iterdir()):
        problem = (
            "is not empty, and what is there could be sent by mistake. Give --out a new folder"
        )
        raise InputError(problem, folder)
    runs = anonymise(view.runs)
    for tag in filter(None, (view.color, view.x)):
        if not any(tag in checkpoint.tags for run in runs for checkpoint in run.checkpoints):
            raise InputError(
                "--share leaves this tag out. Plot by method, lr, step or the like", tag
            )
    written = export(View(runs, view.color, view.x), folder, formats, (), all_figures)
    (folder / EXPORTS).unlink(missing_ok=True)  # nothing is written here again
    for position, run in enumerate(runs, 1):
        home = folder / f"run-{position}" if runs[1:] else folder
        write_results(run, home)
        written.append(home / FILE_NAME)
    return written


def anonymise(runs: Sequence[Results]) -> list[Results]:
    """One thing keeps one label across all the runs."""
    scrubber = _Scrubber(runs)
    copies = [type(run).model_validate(scrubber.record(run)) for run in runs]
    for copy in copies:
        public.restrict(copy, scrubber.label)
        copy.benchmark = copy.benchmark and scrubber.tag("benchmark", copy.benchmark)
        copy.warnings = [SHARED, *(n for n in copy.warnings if n.code != SHARED.code)]
    return copies


def is_private(field: object) -> bool:
    """Also where the mark sits deeper in the type, as in list[Annotated[str, PRIVATE]]."""
    if isinstance(field, FieldInfo):
        extra = field.json_schema_extra
        return bool(isinstance(extra, dict) and extra.get("private")) or is_private(
            field.annotation
        )
    return any(map(is_private, get_args(field)))


def _secrets(value: object, private: bool = False) -> set[str]:
    """Every string in a private field."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        found = [_secrets(getattr(value, name), private or is_private(f)) for name, f in fields]
    elif isinstance(value, dict | list | tuple | set):
        items = value.values() if isinstance(value, dict) else value
        found = [_secrets(item, private) for item in items if not isinstance(item, float)]
    else:
        return {str(value)} if private and isinstance(value, str | Path) else set()
    return set().union(*found)


class _Scrubber:
    def __init__(self, runs: Sequence[Results]) -> None:
        self.labels: dict[str, dict[str, str]] = {"checkpoint": {}, "corpus": {}, "model": {}}
        for run in runs:
            self.label("model", run.base.source)
            for checkpoint in run.checkpoints:
                self._name(checkpoint)
                for corpus in checkpoint.corpora:
                    self.label("corpus", corpus.name)
        secrets = {text for text in _secrets(list(runs)) if len(text) > 3} - {*ROLES}
        self.secrets = sorted(secrets, key=len, reverse=True)

    def _name(self, checkpoint: Checkpoint) -> None:
        names, method = self.labels["checkpoint"], str(checkpoint.tags.get("method", ""))
        hint = f" ({method})" * public.is_method(method)
        neutral = f"checkpoint {len(names) + 1}{hint}"
        names.setdefault(
            checkpoint.name, checkpoint.name if public.is_method(checkpoint.name) else neutral
        )

    def label(self, kind: str, text: str) -> str:
        known = self.labels.setdefault(kind, {})
        return known.setdefault(text, f"{kind} {len(known) + 1}")

    def tag(self, key: str, text: str) -> str:
        known = {"method": public.is_method, "benchmark": BENCHMARKS.__contains__}
        return text if key in known and known[key](text) else self.label(key, text)

    def record(self, record: BaseModel) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        for name, field in type(record).model_fields.items():
            value = getattr(record, name)
            if isinstance(record, Notice):
                if name != "subjects":
                    copy[name] = self._message(value) if name == "message" else value
            elif not is_private(field):
                copy[name] = self._public(value)
            elif isinstance(record, Checkpoint) and name == "tags":
                copy[name] = self._tags(value)
            elif (
                field.is_required()
                or isinstance(value, list | tuple | dict)
                or isinstance(record, Options)
            ):
                # An option gets a label, not its default: runs that differ must still differ.
                copy[name] = self._private(value, KINDS.get((type(record).__name__, name)), name)
        return copy

    def _public(self, value: object) -> object:
        if isinstance(value, BaseModel):
            return self.record(value)
        if isinstance(value, dict):
            return {key: self._public(item) for key, item in value.items()}
        return [*map(self._public, value)] if isinstance(value, list | tuple) else value

    def _private(self, value: object, kind: str | None, field: str) -> object:
        """Labels in the same shape, so that lists beside it still line up."""
        if isinstance(value, BaseModel):
            return {}
        if isinstance(value, dict):  # the keys are the names; measurements under them stay
            measurement = BaseModel | int | float
            return {
                self._private(key, kind, field): self._public(item)
                if isinstance(item, measurement)
                else self._private(item, kind, field)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            kept = (item for item in value if not isinstance(item, BaseModel))
            return [self._private(item, kind, field) for item in kept]
        if value is None or isinstance(value, bool | float):
            return value
        if kind is None:  # a reference to something that has its label already, or a new kind
            order = sorted(("checkpoint", "corpus", "model"), key=lambda k: k[:5] not in field)
            kind = next(
                (k for k in order if value in self.labels[k]),
                SINGULARS.get(field, field.removesuffix("s")),
            )
        label = self.label(kind, str(value))
        return int(label.rpartition(" ")[2]) if isinstance(value, int) else label

    def _tags(self, tags: Tags) -> Tags:
        kept: Tags = {}
        for key, value in tags.items():
            if key in ("method", "model", "benchmark"):
                kept[key] = self.tag(key, str(value))
            elif public.NUMERIC_TAG.fullmatch(key) and not isinstance(value, str):
                kept[key] = value
        return kept

    def _message(self, message: str) -> str:
        """Ours hold no names, but one can quote another library, which makes no such promise."""
        for secret in self.secrets:
            if secret in message:
                message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", WITHHELD, message)
        return PATH.sub(WITHHELD, message)
