"""The study file as a pydantic model. Whatever is wrong in the file alone is found here."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator as Then
from pydantic import BaseModel, InstanceOf, PositiveInt, model_validator
from pydantic import BeforeValidator as From

from llm_triage.core.progress import logger
from llm_triage.core.settings import (
    ROLES,
    Evidence,
    Options,
    Protocol,
    Reading,
    Role,
    Runtime,
    suggestion,
)
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.errors import InputError
from llm_triage.evidence.registry import FLAGS, KEYWORDS, KINDS, OPTIONS, select
from llm_triage.pipeline.report.export import FORMATS, parse_formats
from llm_triage.session.request import Selection
from llm_triage.studies import values
from llm_triage.studies.document import (
    Items,
    Lines,
    Word,
    add_once,
    lines_of,
    listed,
    read_document,
    with_line_number,
)
from llm_triage.studies.values import (
    Given,
    beside,
    build,
    keywords,
    located,
    model_source,
    section,
    text_of,
)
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
SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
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
    """Import the methods and probes that the file names as MODULE:CLASS or FILE.py:CLASS."""


def _stage(stage: str, node: Any, *more: str) -> Given:
    """A stage's options, checked one by one. They are built once every level is merged."""
    known = [name for kind in STAGES[stage] for name in kind.model_fields]
    given = section(node, [name for name in (*known, *more) if name not in FILE_OPTIONS], HOMES)
    for name, value in given.items():
        swept = values.choices(name, value) if stage == "unlearn" else [value]
        swept = [located(name, one) for one in swept]
        for one in swept:
            keywords({name: one}, *STAGES[stage])
        given[name] = Items(swept).at(value) if len(swept) > 1 else swept[0]
    return given


def _finetune(node: Any) -> Given | None:
    """`finetune: false` turns the stage off, and `finetune: true` takes its defaults."""
    if isinstance(node, str) and node.lower() in SWITCH:
        return {} if SWITCH[node.lower()] else None
    return _stage("finetune", node, "data")


def _evidence(node: Any) -> Given:
    """Any kind by its name, with its options under it."""
    given = section(node, KEYWORDS)
    for name, value in given.items():
        if name in FLAGS and (isinstance(value, dict) or value == ""):
            options = section(value, KINDS[name].options.model_fields)
            given[name] = Lines({n: located(n, v) for n, v in options.items()}).at(value)
        else:
            given[name] = located(name, value)
    return given


def _members(node: Any, bare_is_source: bool) -> Given:
    """`NAME: ...` lines, or a list of those and of bare words. Names become folders' names."""
    found, folded = Given(), Given()
    for item in listed(node) if node else []:
        if not isinstance(item, dict):
            last = Word(re.split(r"[/\\]", text_of(item).rstrip("/\\"))[-1]).at(item)
            item = {last: item} if bare_is_source else {item: None}
        for key, value in item.items():
            name = Word(key if bare_is_source else key.rpartition(":")[2]).at(key)  # MODULE:CLASS
            if not re.fullmatch(r"\w[\w .+@()-]{0,79}", name):
                hint = "Write `NAME:` with up to 80 letters, digits and . + - _"
                raise key.fault(f"cannot be a name. {hint}", name)
            add_once(folded, Word(name.casefold()).at(key), None)
            if not bare_is_source:
                options = {k: v for k, v in lines_of(value).items() if k.lower() != "method"}
                stated = [v for k, v in lines_of(value).items() if k not in options]
                value = {"name": name, "method": [*stated, key][0], "options": options}
            elif not isinstance(value, dict):
                value = {Word("source").at(key): value}
            found[name] = Lines(value).at(key)
    return found


def _models(node: Any) -> list[ModelSection]:
    if not node:
        raise InputError("a study needs `models:`, with its lines indented below")
    models = []
    for name, lines in _members(node, bare_is_source=True).items():
        models.append(values.validated(ModelSection, lines, lines))
        models[-1].name = str(name)
    return models


def _methods(node: Any) -> list[Lines]:
    return list(_members(node, bare_is_source=False).values())


def _formats(node: Any) -> list[str]:
    return parse_formats(",".join(map(text_of, listed(node))))


Corpora = Annotated[list[str], From(values.corpus_specs)] | None
Folder = Annotated[Path, From(beside)]
Model = Annotated[str, From(model_source)]
Tag = Annotated[InstanceOf[Word], From(text_of)] | None


class FileSection(BaseModel):
    """Indented `KEY: VALUE` lines. Its fields are its keys."""

    given: InstanceOf[Lines]
    """As they were written."""

    @classmethod
    def known_keys(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in ("given", "name")]

    @model_validator(mode="before")
    @classmethod
    def _spelt(cls, node: Any) -> Lines:
        given = Lines(section(node, cls.known_keys(), HOMES)).at(node)
        return Lines({k: v for k, v in given.items() if v is not None}, given=given).at(node)


class DataSection(FileSection):
    forget: Corpora = None
    adjacent: Corpora = None
    generic: Corpora = None
    retain: Corpora = None
    benchmark: Annotated[str, From(text_of), Then(lambda n: find_benchmark(n).name)] | None = None
    data_dir: Folder | None = None
    first: Annotated[dict[str, PositiveInt], From(partial(section, known=(*ROLES, "retain")))] = {}

    @classmethod
    def known_keys(cls) -> list[str]:
        return [*super().known_keys(), *Reading.model_fields]

    @model_validator(mode="after")
    def _complete(self) -> DataSection:
        build(Reading, self.given)
        return self

    @property
    def benchmark_retains(self) -> bool:
        """Whether the retain text is the benchmark's. WMDP's is not its adjacent corpora."""
        if self.retain or not self.benchmark:
            return False
        return not self.adjacent or not find_benchmark(self.benchmark).retains_adjacent


class ReportSection(FileSection):
    color: Tag = None
    colour: Tag = None
    x: Tag = None
    formats: Annotated[list[str], From(_formats)] = list(FORMATS)

    @property
    def tags(self) -> tuple[Word | None, Word | None]:
        return self.color or self.colour, self.x


class Stages(FileSection):
    """The options that a study gives to every model, and that a model can replace."""

    finetune: Annotated[Given | None, From(_finetune)] = None
    unlearn: Annotated[Given, From(partial(_stage, "unlearn"))] = {}
    audit: Annotated[Given, From(partial(_stage, "audit"))] = {}
    runtime: Annotated[Given, From(partial(_stage, "runtime"))] = {}
    evidence: Annotated[Given, From(_evidence)] = {}


class ModelSection(Stages):
    name: str = ""
    source: Model
    tokenizer: Model | None = None
    checkpoints: Annotated[list[tuple[str | None, Model]], From(values.named)] = []
    """Those made elsewhere."""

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
        self.evidence = study.evidence | self.evidence
        self.selection()

    def selection(self) -> Selection:
        """The evidence that it asks for."""
        given = self.evidence
        found = {name: value for name, value in build(Evidence, given) if name in given}
        for name, value in given.items():
            if name in OPTIONS:
                kind, option = OPTIONS[name]
                found[name] = getattr(build(KINDS[kind].options, {option: value}), option)
            elif name in FLAGS and isinstance(value, dict):
                found[name] = keywords(value, KINDS[name].options)
            elif name in FLAGS:
                found[name] = False if value is None else value
        with with_line_number(self.given, given):
            return select({str(name): value for name, value in found.items()})


class MethodSection(BaseModel):
    name: InstanceOf[Word]
    method: Annotated[str, From(text_of), Then(method_name)]
    """One of ours, or MODULE:CLASS."""
    options: Annotated[Given, From(partial(_stage, "unlearn"))]


class Study(Stages):
    version: str
    data: DataSection
    models: Annotated[list[InstanceOf[ModelSection]], From(_models)]
    methods: Annotated[list[MethodSection], From(_methods)] = []
    report: ReportSection
    out: Folder

    def chosen(self, only: Texts) -> list[ModelSection]:
        names = [model.name for model in self.models]
        if unknown := [name for name in only or () if name not in names]:
            hint = suggestion(unknown[0], names)
            raise InputError(f"the study has no such --model. {hint}", unknown[0])
        return [model for model in self.models if not only or model.name in only]

    @property
    def needs(self) -> tuple[Role, ...]:
        """The corpora. A study that only probes checkpoints made elsewhere can do without."""
        for model in self.models:
            if self.methods or model.finetune is not None or "facts" not in model.selection().given:
                return ROLES
        return ROLES if self.data.forget and self.data.adjacent else ()

    def audit_folder(self, model: ModelSection) -> Path:
        return self.out / "audits" / model.name


HOMES = {
    **dict.fromkeys(ReportSection.known_keys(), "report"),
    **dict.fromkeys(KEYWORDS, "evidence"),
    **{name: stage for stage in STAGES for kind in STAGES[stage] for name in kind.model_fields},
    **dict.fromkeys(DataSection.known_keys(), "data"),
}
"""Where a key belongs, for the error about one that is elsewhere."""


def read_study(file: str | Path, options: StudyOptions = StudyOptions()) -> Study:  # noqa: B008
    """Imports no method."""
    root = read_document(Path(file).expanduser())
    _check_version(root)
    given = section(root, Study.known_keys(), HOMES)
    for key, default in {"out": f"runs/{root.file.stem}", "report": "", "data": ""}.items():
        if given.get(key) is None:
            given[Word(key).at(root)] = Word(default).at(root)
    study = values.validated(Study, Lines(given).at(root), root)
    if options.out:
        study.out = options.out.expanduser().absolute()
    if options.data_dir:
        study.data.data_dir = options.data_dir.expanduser().absolute()
    flags = options.model_dump(include={"device", "offline"}, exclude_defaults=True)
    for model in study.models:
        model.inherit(study, {k: Word(value).at(root) for k, value in flags.items()})
        if not (study.methods or model.checkpoints):
            raise model.given.fault("has nothing to audit. Give `methods:`, or its `checkpoints:`")
    for role in study.needs[:2]:
        if not (study.data.benchmark or getattr(study.data, role)):
            raise study.data.given.fault(
                f"there is no {role} corpus. Give `{role}:` or `benchmark:`"
            )
    if not options.allow_code:
        _check_code(study)
    return study


def _check_version(root: Lines) -> None:
    """Before any other key, which a later version may have added."""
    node = next((value for key, value in root.items() if key.lower() == "version"), None)
    if node is None:
        raise root.fault(f"a study file needs the line `version: {VERSION}`")
    if node not in (str(VERSION), f"{VERSION}.0"):
        raise node.fault(
            f"this release reads `version: {VERSION}`. For a later version, upgrade llm-triage"
        )


def _check_code(study: Study) -> None:
    """Without --allow-code, refuse the file's own classes, and name what can run a model's code."""
    for line in study.methods:
        if ":" in line.method:
            message = "this method is code to import. If you trust it, add --allow-code"
            raise line.name.fault(message, line.method)
    for model in study.models:
        probes = getattr(model.selection().kinds.get("knowledge"), "probes", ())
        for probe in (name for name in probes if ":" in name):
            message = "this probe is code to import. If you trust it, add --allow-code"
            raise model.given.fault(message, probe)
    message = "the file lets a model run code. If you trust it, --allow-code hides this warning"
    warnings = [
        str(model.runtime[name].fault(message, name))
        for model in study.models
        for name in ("trust_remote_code", "allow_pickle")
        if getattr(build(Runtime, model.runtime), name)
    ]
    for warning in dict.fromkeys(warnings):
        logger.warning(warning)
