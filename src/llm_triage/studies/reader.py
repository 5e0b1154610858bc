"""The study file as a pydantic model. Whatever is wrong in the file alone is found here.

The model validates `Node`s, so each field's validator knows the line to report.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, InstanceOf, PlainValidator, ValidationError, model_validator
from pydantic import BeforeValidator as From

from llm_triage.core.progress import logger
from llm_triage.core.settings import ROLES, Options, Protocol, Reading, Runtime, suggestion
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.errors import InputError
from llm_triage.pipeline.report.export import FORMATS, parse_formats
from llm_triage.studies import evidence, values
from llm_triage.studies.document import Node, read_document, with_line_number
from llm_triage.studies.evidence import Wanted, read_evidence
from llm_triage.studies.values import Given, beside, build, corpus_specs, model_source, section
from llm_triage.training.options import (
    Finetuning,
    Texts,
    Training,
    TrainingRuntime,
    Tuning,
    method_name,
)

VERSION = 1
FILE_OPTIONS = ("split", "columns", "encoding")
"""The files are read once, so no stage can set these for itself."""
STAGES: dict[str, tuple[type[Options], ...]] = {
    "finetune": (Finetuning, Reading),
    "unlearn": (Tuning, Training, Reading),
    "audit": (Protocol,),
    "runtime": (Runtime, TrainingRuntime),
}


class StudyOptions(Options):
    """The options of `llm-triage study`. They win over the file's."""

    out: Path | None = None
    """The folder for everything. Default: the file's `out`, else runs/NAME beside it."""
    model: Texts = ()
    """Do only this model's part, and write no joined report. Repeat it for more."""
    data_dir: Path | None = None
    """A folder with the benchmark's data sets, in place of the hub."""
    device: str | None = None
    """cpu, cuda or cuda:N, in place of the file's."""
    offline: bool = False
    """Never use the network."""
    dry_run: bool = False
    """Check the file, and print the grid and what is left to train."""
    allow_code: bool = False
    """Import the methods that the file names as MODULE:CLASS or FILE.py:CLASS."""


def _stage(stage: str, node: Node, *more: str) -> Given:
    """A stage's options, checked one by one. They are built once every level is merged."""
    known = [name for name in values.fields_of(*STAGES[stage]) if name not in FILE_OPTIONS]
    given = section(node, [*known, *more], HOMES)
    for name, member in given.items():
        options = values.choices(member) if stage == "unlearn" else [member]
        if name in ("embedder", "cache_dir") and member.value is not None:
            locate = model_source if name == "embedder" else beside
            options = [replace(option, value=str(locate(option))) for option in options]
            given[name] = replace(member, value=options) if len(options) > 1 else options[0]
        for option in options:
            values.keywords({name: option}, *STAGES[stage])
    return given


def _finetune(node: Node) -> Given | None:
    if (on := values.switch(node)) is not None:
        return {} if on else None
    given = _stage("finetune", node, "data")
    if "data" in given:
        corpus_specs(given["data"])
    return given


def _benchmark(node: Node) -> str:
    with with_line_number(node):
        find_benchmark(name := node.text().lower().replace("_", "-"))
    return name


def _first(node: Node) -> dict[str, int]:
    given = section(node, (*ROLES, "retain"))
    for count in given.values():
        if not re.fullmatch(r"0*[1-9][0-9]{0,17}", str(count.value)):
            raise count.fault("takes a number of documents, 1 or more", count.key)
    return {role: int(count.text()) for role, count in given.items()}


def _formats(node: Node) -> list[str]:
    with with_line_number(node):
        return parse_formats(",".join(item.text() for item in node.items()))


Corpora = Annotated[list[str] | None, From(corpus_specs)]
Folder = Annotated[Path | None, From(beside)]
OptionalNode = InstanceOf[Node] | None


class FileSection(BaseModel):
    """Indented `KEY: VALUE` lines. Its fields are its keys."""

    node: InstanceOf[Node]
    given: dict[str, InstanceOf[Node]]

    @classmethod
    def known_keys(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in FileSection.model_fields]

    @model_validator(mode="before")
    @classmethod
    def _from_node(cls, node: Node) -> dict[str, Any]:
        given = section(node, cls.known_keys(), HOMES)
        return {**given, "node": node, "given": given}


class DataSection(FileSection):
    forget: Corpora = None
    adjacent: Corpora = None
    generic: Corpora = None
    retain: Corpora = None
    benchmark: Annotated[str | None, From(_benchmark)] = None
    data_dir: Folder = None
    first: Annotated[dict[str, int], From(_first)] = {}

    @classmethod
    def known_keys(cls) -> list[str]:
        return [*super().known_keys(), *Reading.model_fields]

    @model_validator(mode="after")
    def _complete(self) -> DataSection:
        build(Reading, self.given)
        for role in ("forget", "adjacent"):
            if not (self.benchmark or role in self.given):
                raise self.node.fault(f"there is no {role} corpus. Give `{role}:` or `benchmark:`")
        return self

    @property
    def benchmark_retains(self) -> bool:
        """Whether the retain text is the benchmark's. WMDP's is not its adjacent corpora."""
        if self.retain or not self.benchmark:
            return False
        return not self.adjacent or not find_benchmark(self.benchmark).retains_adjacent


class ReportSection(FileSection):
    color: OptionalNode = None
    colour: OptionalNode = None
    x: OptionalNode = None
    formats: Annotated[list[str], From(_formats)] = list(FORMATS)

    @property
    def tags(self) -> tuple[Node | None, Node | None]:
        return self.color or self.colour, self.x


class Stages(FileSection):
    """The options that a study gives to every model, and that a model can replace."""

    finetune: Annotated[Given | None, PlainValidator(_finetune)] = None
    unlearn: Annotated[Given, PlainValidator(partial(_stage, "unlearn"))] = {}
    audit: Annotated[Given, PlainValidator(partial(_stage, "audit"))] = {}
    runtime: Annotated[Given, PlainValidator(partial(_stage, "runtime"))] = {}


class ModelSection(Stages):
    source: Annotated[str, From(model_source)]
    tokenizer: Annotated[str | None, From(model_source)] = None
    checkpoints: Annotated[list[values.Named], PlainValidator(values.model_sources)] = []
    """Those made elsewhere."""
    evidence: Annotated[Wanted, PlainValidator(lambda node: node)] = read_evidence(None, None)
    """Read by `inherit`, as the study's lines and the model's are checked together."""

    @property
    def name(self) -> str:
        return self.node.key

    def inherit(self, study: Study, flags: Given) -> None:
        """Put the study's options under the model's own, and the command's `flags` over them."""
        reading = {k: v for k, v in study.data.given.items() if k in Reading.model_fields}
        encoding = {k: v for k, v in reading.items() if k not in FILE_OPTIONS}
        finetune = self.finetune if "finetune" in self.given else study.finetune
        if finetune is not None:
            self.finetune = encoding | (study.finetune or {}) | finetune
        self.unlearn = encoding | study.unlearn | self.unlearn
        self.audit = reading | study.audit | self.audit
        self.runtime = study.runtime | self.runtime | flags
        self.evidence = read_evidence(study.evidence, self.given.get("evidence"))


@dataclass(frozen=True)
class MethodSection:
    name: str
    node: Node
    method: str
    """One of ours, or MODULE:CLASS."""
    options: Given


def _models(node: Node) -> list[Node]:
    if not node.value:
        raise node.fault("a study needs `models:`, with its lines indented below")
    return [
        model if isinstance(model.value, dict) else replace(model, value={"source": model})
        for model in values.members(node, bare_is_source=True).values()
    ]


def _methods(node: Node) -> list[MethodSection]:
    found = []
    for name, member in values.members(node, bare_is_source=False).items():
        options = {k: v for k, v in member.mapping().items() if k.lower() != "method"}
        stated = next((v for k, v in member.mapping().items() if k not in options), None)
        with with_line_number(stated or member):
            method = method_name(stated.text() if stated else member.key)
        given = _stage("unlearn", replace(member, value=options))
        found.append(MethodSection(name, member, method, given))
    return found


class Study(Stages):
    version: InstanceOf[Node]
    data: DataSection
    models: Annotated[list[ModelSection], From(_models)]
    methods: Annotated[list[MethodSection], PlainValidator(_methods)] = []
    evidence: OptionalNode = None
    report: ReportSection
    out: Annotated[Path, From(beside)]

    def chosen(self, only: Texts) -> list[ModelSection]:
        names = [model.name for model in self.models]
        if unknown := [name for name in only or () if name not in names]:
            hint = suggestion(unknown[0], names)
            raise InputError(f"the study has no such --model. {hint}", unknown[0])
        return [model for model in self.models if not only or model.name in only]

    def audit_folder(self, model: ModelSection) -> Path:
        return self.out / "audits" / model.name


HOMES = {
    **dict.fromkeys(ReportSection.known_keys(), "report"),
    **dict.fromkeys(evidence.KEYS, "evidence"),
    **{name: stage for stage, kinds in STAGES.items() for name in values.fields_of(*kinds)},
    **dict.fromkeys(DataSection.known_keys(), "data"),
}
"""Where a key belongs, for the error about one that is elsewhere."""


def read_study(file: str | Path, options: StudyOptions = StudyOptions()) -> Study:  # noqa: B008
    """Imports no method."""
    root = read_document(Path(file).expanduser())
    _check_version(root)
    top = section(root, Study.known_keys(), HOMES)
    defaults = {"out": f"runs/{root.file.stem}", "report": ""}
    top = {key: replace(root, value=value) for key, value in defaults.items()} | top
    try:
        study = Study.model_validate(replace(root, value=top))
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "missing":
            node = fault["input"]["node"]
            raise node.fault(f"needs `{fault['loc'][-1]}:`", node.key) from error
        raise fault["ctx"]["error"] from None
    if options.out:
        study.out = options.out.expanduser().absolute()
    if options.data_dir:
        study.data.data_dir = options.data_dir.expanduser().absolute()
    flags = options.model_dump(include={"device", "offline"}, exclude_defaults=True)
    for model in study.models:
        model.inherit(study, {k: Node(k, str(value), root.file, 1) for k, value in flags.items()})
        if not (study.methods or model.checkpoints):
            raise model.node.fault("has nothing to audit. Give `methods:`, or its `checkpoints:`")
    if not options.allow_code:
        _check_code(study)
    return study


def _check_version(root: Node) -> None:
    """Before any other key, which a later version may have added."""
    node = next((n for key, n in root.mapping().items() if key.lower() == "version"), None)
    if node is None:
        raise root.fault(f"a study file needs the line `version: {VERSION}`")
    if node.value not in (str(VERSION), f"{VERSION}.0"):
        raise node.fault(
            f"this release reads `version: {VERSION}`. For a later version, upgrade llm-triage"
        )


def _check_code(study: Study) -> None:
    """Without --allow-code, refuse the file's own methods, and name what can run a model's code."""
    for line in study.methods:
        if ":" in line.method:
            message = "this method is code to import. If you trust it, add --allow-code"
            raise line.node.fault(message, line.method)
    trusting = [
        model.runtime[name]
        for model in study.models
        for name in ("trust_remote_code", "allow_pickle")
        if getattr(build(Runtime, model.runtime), name)
    ]
    for node in dict.fromkeys(trusting):
        message = "the file lets a model run code. If you trust it, --allow-code hides this warning"
        logger.warning(node.fault(message, node.key))
