"""Staging in the local hub cache what a command would download, for a machine with no network."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from huggingface_hub import constants

from llm_triage.core.records import Record
from llm_triage.core.settings import ROLES, TINY, Loading, Role
from llm_triage.data import hub
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.data import hub_data
from llm_triage.data.hub import HubData
from llm_triage.errors import InputError
from llm_triage.evidence.kind import Need
from llm_triage.evidence.registry import KINDS, select, settle
from llm_triage.models import folders
from llm_triage.models.hub import is_local, locate
from llm_triage.models.sources import RECORD
from llm_triage.render.words import plain
from llm_triage.session.request import Request
from llm_triage.training.methods.atu import ATU
from llm_triage.training.options import method_name
from llm_triage.training.texts import preset_side

Status = Literal["staged", "local", "missing"]
MODELS: dict[str, Any] = {
    "base": "model",
    "model": "model",
    "pretrained": "checkpoint",
    "reference": "checkpoint",
    "tokenizer": "tokenizer",
}
CORPORA = (*ROLES, "retain", "holdout", "data", *(f"{role}_questions" for role in ROLES))


class Item(Record):
    kind: str
    source: str
    status: Status
    note: str


class Staging(Record):
    cache: str
    items: list[Item]

    def __str__(self) -> str:
        lines = [plain(f"{i.status:<8} {i.kind:<11} {i.source}: {i.note}") for i in self.items]
        if self.missing:
            return "\n".join([*lines, f"{self.missing} of {len(self.items)} could not be staged."])
        carry = f"Copy {self.cache} to the other machine, and set HF_HUB_CACHE to it there."
        staged = any(item.status == "staged" for item in self.items)
        return "\n".join([*lines, carry if staged else "Nothing comes from the hub."])

    @property
    def missing(self) -> int:
        return sum(item.status == "missing" for item in self.items)


def needs_of(command: str, options: Mapping[str, Any]) -> list[Need]:
    """`options` are a command's arguments, by the names of its flags."""
    wanted: Sequence[Role] = ROLES
    needs = [Need(kind, str(options[name])) for name, kind in MODELS.items() if options.get(name)]
    if given := options.get("checkpoints"):
        named = Request(None, given, {}).named_checkpoints()
        needs += [Need("checkpoint", str(source)) for source in named.values()]
    if command == "unlearn" and method_name(options["method"]) == ATU.name:
        needs.append(Need("embedder", options.get("embedder") or ATU.embedder))
    if command == "validate":
        needs.append(Need("embedder", options["embedder"]))
    elif command in ("audit", "measure"):
        asked = select(options)
        if command == "audit":
            roles: Any = {role: options.get(role) or None for role in ROLES}
            given = {name: options.get(name) or None for name in ("benchmark", "retain")}
            with suppress(InputError):  # what is named is staged, though a corpus may be lacking
                asked = settle(Request(None, (), roles, evidence=asked, **given)).evidence
            wanted = ROLES if options.get("benchmark") else asked.needs
        needs += [
            n
            for kind in asked.kinds
            for n in KINDS[kind].downloads(asked, options.get("benchmark"))
        ]
    if command in ("deletion", "demo", "ground-truth"):  # they read no data set
        return [need for need in needs if need.source != TINY]
    specs = [spec for name in CORPORA for spec in options.get(name) or ()]
    data = hub_data(specs) + _implied(command, options, wanted)
    return needs + [Need("data set", one) for one in data]


def _implied(command: str, options: Mapping[str, Any], wanted: Sequence[Role]) -> list[HubData]:
    """The data sets that a benchmark or a default stands for."""
    benchmark = options.get("benchmark")
    preset = find_benchmark(benchmark)
    if options.get("data_dir") or "forget" not in options:
        return []
    if command == "unlearn":
        sides = [side for side in ("forget", "retain") if benchmark and not options.get(side)]
        return [data for side in sides for data in preset_side(str(benchmark), side).values()]
    given = {role for role in ROLES if options.get(role)}
    given |= {"adjacent"} if options.get("retain") else set()
    return [
        d for role in wanted if role not in given for d in preset.corpora.get(role, {}).values()
    ]


def stage(needs: list[Need], loading: Loading) -> Staging:
    """One that fails, as a gated data set does, does not stop the others."""
    loading = loading.model_copy(update={"offline": False})
    items, pending = [], list(dict.fromkeys(needs))
    for need in pending:  # grows, as an adapter names its base
        more: list[Need] = []
        try:
            status, note = _stage(need, loading, more)
        except InputError as error:
            status, note = "missing", error.message
        items.append(Item(kind=need.kind, source=str(need.source), status=status, note=note))
        pending += [other for other in more if other not in pending]
    return Staging(cache=constants.HF_HUB_CACHE, items=items)


def _stage(need: Need, loading: Loading, more: list[Need]) -> tuple[Status, str]:
    if isinstance(need.source, HubData):
        return "staged", _size(hub.fetch(need.source, loading))
    spec, path = need.source, Path(need.source).expanduser()
    if not path.exists() and is_local(spec):
        return "local", "not on this machine, so not checked"
    folder = locate(spec, loading, weights=need.kind != "tokenizer")
    more += _further(need, spec, folder)
    if path.exists():
        return "local", "copy it yourself"
    weights = ("*.safetensors", "*.bin") if loading.allow_pickle else ("*.safetensors",)
    if need.kind != "tokenizer" and not any(any(folder.glob(kind)) for kind in weights):
        raise InputError("it has no safetensors. For .bin files that you trust, add --allow-pickle")
    return "staged", _size([file for file in folder.iterdir() if file.is_file()])


def _further(need: Need, spec: str, folder: Path) -> Iterator[Need]:
    if need.kind == "tokenizer" or not (folder / "adapter_config.json").exists():
        return
    base = folders.read_json(folder / "adapter_config.json").get("base_model_name_or_path")
    if need.kind == "model" and base:  # a checkpoint is applied to the audit's own base
        yield Need("model", base)
    record = folders.read_json(folder / RECORD) if (folder / RECORD).exists() else {}
    if (first := record.get("apply_first")) and not Path(spec).expanduser().exists():
        name, at, revision = spec.partition("@")
        yield Need("checkpoint", f"{name}/{first}{at}{revision}")


def _size(files: list[Path]) -> str:
    return f"{sum(file.stat().st_size for file in files) / 1e6:,.1f} MB"
