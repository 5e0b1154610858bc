"""What a study file asks for. Whatever can be found wrong in the file alone is found here."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llm_triage.core.records import Notice
from llm_triage.core.settings import ROLES, Options, Protocol, Reading, Runtime, suggestion
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.data import Data
from llm_triage.errors import InputError
from llm_triage.render.export import FORMATS, parse_formats
from llm_triage.studies import evidence
from llm_triage.studies.document import Entry, read_document, repeated, with_line_number
from llm_triage.studies.evidence import Wanted, read_evidence
from llm_triage.studies.values import (
    Given,
    beside,
    build,
    corpus_specs,
    fields_of,
    model_source,
    named,
    section,
    switch,
    takes_several,
)
from llm_triage.training.options import METHOD_NAMES, Finetuning, Training, TrainingRuntime, Tuning

VERSION = 1
SIDES = (*ROLES, "retain")
FILE_OPTIONS = ("split", "columns", "encoding")
"""The files are read once, so no stage can set these for itself."""
STAGES: dict[str, tuple[type[Options], ...]] = {
    "finetune": (Finetuning, Reading),
    "unlearn": (Tuning, Training, Reading),
    "audit": (Protocol,),
    "runtime": (Runtime, TrainingRuntime),
}
KEYS = {
    **{
        stage: [name for name in fields_of(*kinds) if name not in FILE_OPTIONS]
        for stage, kinds in STAGES.items()
    },
    "data": [*fields_of(Data, Reading), "retain", "first"],
    "evidence": evidence.KEYS,
    "report": ["color", "colour", "x", "formats"],
}
TOP = ["version", "out", "models", "data", "methods", "evidence", "report", *STAGES]
HOMES = {
    name: home
    for home in ("report", "evidence", "finetune", "unlearn", "audit", "runtime", "data")
    for name in KEYS[home]
}


@dataclass(frozen=True)
class Model:
    name: str
    entry: Entry
    source: str
    tokenizer: str | None
    checkpoints: list[tuple[str | None, str, Entry]]
    """Those made elsewhere: (name, source, its entry)."""
    finetune: Given | None
    """This and the next three hold the whole study's options, then the model's own."""
    unlearn: Given
    audit: Given
    runtime: Given
    evidence: Wanted


@dataclass(frozen=True)
class MethodLine:
    name: str
    entry: Entry
    method: str
    options: Given


@dataclass(frozen=True)
class Study:
    file: Path
    top: Given
    out: Path
    models: list[Model]
    methods: list[MethodLine]
    data: Given
    corpora: dict[str, list[str]]
    """The specs of those of SIDES that the file gives."""
    first: dict[str, int]
    benchmark: str | None
    data_dir: Path | None
    color: Entry | None
    x: Entry | None
    formats: list[str]
    warnings: list[Notice]

    @property
    def benchmark_retains(self) -> bool:
        """Whether the retain text is the benchmark's. WMDP's is not its adjacent corpora."""
        if "retain" in self.corpora or not self.benchmark:
            return False
        return "adjacent" not in self.corpora or not find_benchmark(self.benchmark).retains_adjacent

    def chosen(self, only: Sequence[str]) -> list[Model]:
        names = [model.name for model in self.models]
        for name in set(only) - set(names):
            raise InputError(f"the study has no such --model. {suggestion(name, names)}", name)
        return [model for model in self.models if model.name in only or not only]

    def audit_folder(self, model: Model) -> Path:
        return self.out / "audits" / model.name

    def overridden(
        self,
        out: Path | None = None,
        data_dir: Path | None = None,
        device: str | None = None,
        offline: bool = False,
    ) -> Study:
        """With the command line's options in place of the file's."""
        flags = {"device": device, "offline": "true" if offline else None}
        runtime = {key: Entry(key, value, self.file, 1) for key, value in flags.items() if value}
        return replace(
            self,
            out=out.expanduser().absolute() if out else self.out,
            data_dir=data_dir.expanduser().absolute() if data_dir else self.data_dir,
            models=[replace(model, runtime=model.runtime | runtime) for model in self.models],
        )


def read_study(path: Path) -> Study:
    root, warnings = read_document(path.expanduser())
    _check_version(root)
    top = section(root, TOP, HOMES)
    for key in ("models", "data"):
        if key not in top or not top[key].value:
            raise top.get(key, root).fault(f"a study needs `{key}:`, with its lines indented below")
    data = section(top["data"], KEYS["data"], HOMES)
    build(Reading, data)
    benchmark = data["benchmark"].text().lower().replace("_", "-") if "benchmark" in data else None
    if benchmark:
        with with_line_number(data["benchmark"]):
            find_benchmark(benchmark)
    for role in ("forget", "adjacent"):
        if not benchmark and role not in data:
            raise top["data"].fault(f"there is no {role} corpus. Give `{role}:` or `benchmark:`")
    shared = {stage: _stage(stage, top.get(stage)) for stage in STAGES}
    reading = {name: entry for name, entry in data.items() if name in Reading.model_fields}
    models = [_model(*pair, top, reading, shared) for pair in _members(top["models"], True)]
    methods = [_method(*pair) for pair in _members(top.get("methods"), False)]
    for model in models:
        if not (methods or model.checkpoints):
            raise model.entry.fault("has nothing to audit. Give `methods:`, or its `checkpoints:`")
    report = section(top.get("report"), KEYS["report"], HOMES)
    formats = list(FORMATS)
    if "formats" in report:
        with with_line_number(report["formats"]):
            formats = parse_formats(",".join(item.text() for item in report["formats"].items()))
    return Study(
        file=root.file,
        top=top,
        out=beside(top["out"]) if "out" in top else beside(root, f"runs/{path.stem}"),
        models=models,
        methods=methods,
        data=data,
        corpora={side: corpus_specs(data[side]) for side in SIDES if side in data},
        first={side: _count(entry) for side, entry in section(data.get("first"), SIDES).items()},
        benchmark=benchmark,
        data_dir=beside(data["data_dir"]) if "data_dir" in data else None,
        color=report.get("color", report.get("colour")),
        x=report.get("x"),
        formats=formats,
        warnings=warnings,
    )


def choices(entry: Entry) -> list[Entry]:
    """The values that a method's option is swept over. An option of texts takes a list of lists."""
    if entry.value == []:
        raise entry.fault("is an empty list. Give a value, or delete the line", entry.key)
    texts = entry.key in Tuning.model_fields and takes_several(Tuning, entry.key)
    if texts and not any(isinstance(item.value, list) for item in entry.items()):
        return [entry]
    return [replace(item, key=entry.key) for item in entry.items()]


def _check_version(root: Entry) -> None:
    """Before any other key, which a later version may have added."""
    entry = next((e for key, e in root.mapping().items() if key.lower() == "version"), None)
    if entry is None:
        raise root.fault(f"a study file needs the line `version: {VERSION}`")
    if entry.value not in (str(VERSION), f"{VERSION}.0"):
        raise entry.fault(
            f"this release reads `version: {VERSION}`. For a later version, upgrade llm-triage"
        )


def _stage(stage: str, entry: Entry | None, *more: str) -> Given:
    if stage == "finetune":
        if entry is None or switch(entry) is not None:
            return {}
        more = ("data",)
    given = section(entry, [*KEYS[stage], *more], HOMES)
    for name, member in given.items():
        options = choices(member) if stage == "unlearn" else [member]
        if name in ("embedder", "cache_dir") and member.value is not None:
            locate = model_source if name == "embedder" else beside
            options = [replace(option, value=str(locate(option))) for option in options]
            given[name] = replace(member, value=options) if options[1:] else options[0]
        for option in options:
            for kind in STAGES[stage]:
                build(kind, {name: option})
    if "data" in given:
        corpus_specs(given["data"])
    return given


def _members(entry: Entry | None, by_source: bool) -> Iterator[tuple[str, Entry]]:
    """`NAME: ...` lines, or a list of those and of bare words. Names become folders' names."""
    seen: dict[str, Entry] = {}
    for item in entry.items() if entry and entry.value else []:
        if isinstance(item.value, dict):
            members = item.value
        elif by_source:
            members = {re.split(r"[/\\]", item.text().rstrip("/\\"))[-1]: item}
        else:
            members = {item.text(): replace(item, value="")}
        for name, member in members.items():
            member = replace(member, key=name)
            if not re.fullmatch(r"\w[\w .+@()-]{0,79}", name):
                raise member.fault(
                    "cannot be a name. Write `NAME:` with up to 80 letters, digits and . + - _",
                    name,
                )
            if name.casefold() in seen:
                raise repeated(member, seen[name.casefold()])
            seen[name.casefold()] = member
            yield name, member


def _model(name: str, entry: Entry, top: Given, reading: Given, shared: dict[str, Given]) -> Model:
    own = {"source": entry}
    if isinstance(entry.value, dict):
        own = section(entry, ["source", "tokenizer", "checkpoints", "evidence", *STAGES], HOMES)
    if "source" not in own or not entry.value:
        raise entry.fault("names no model. Give `source:` a folder or a hub id", name)
    options = {stage: shared[stage] | _stage(stage, own.get(stage)) for stage in STAGES}
    stated = own.get("finetune", top.get("finetune"))
    taught = stated is not None and switch(stated) is not False
    made = named(own["checkpoints"]) if "checkpoints" in own else []
    return Model(
        name=name,
        entry=entry,
        source=model_source(own["source"]),
        tokenizer=model_source(own["tokenizer"]) if "tokenizer" in own else None,
        checkpoints=[(label, model_source(item, source), item) for label, source, item in made],
        finetune=reading | options["finetune"] if taught else None,
        unlearn=reading | options["unlearn"],
        audit=reading | options["audit"],
        runtime=options["runtime"],
        evidence=read_evidence(top.get("evidence"), own.get("evidence")),
    )


def _method(name: str, entry: Entry) -> MethodLine:
    rest = {key: member for key, member in entry.mapping().items() if key.lower() != "method"}
    stated = next((e for key, e in entry.mapping().items() if key not in rest), None)
    method = (stated.text() if stated else name).lower().replace("_", "-")
    if method not in METHOD_NAMES:
        raise (stated or entry).fault(
            f"there is no such method. {suggestion(method, list(METHOD_NAMES))} "
            "(a name of your own needs `method:` under it)",
            method,
        )
    return MethodLine(name, entry, method, _stage("unlearn", replace(entry, value=rest)))


def _count(entry: Entry) -> int:
    if not (isinstance(entry.value, str) and re.fullmatch(r"0*[1-9][0-9]{0,17}", entry.value)):
        raise entry.fault("takes a number of documents, 1 or more", entry.key)
    return int(entry.value)
