"""Runs arranged for reading: checkpoints in groups that may be compared with each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from llm_triage.core.settings import flag, suggestion
from llm_triage.errors import InputError
from llm_triage.render.blocks import Block, Caution, Fold, Section
from llm_triage.render.words import count, plain, slug
from llm_triage.results.audit import Checkpoint, Results

T = TypeVar("T")
CHART_NAME = 30  # characters
FEW = 6  # checkpoints; more are summed up in tables, and not described one by one


@dataclass(frozen=True)
class Entry:
    """One checkpoint of one run."""

    checkpoint: Checkpoint
    run: Results
    name: str
    """Unique in its group."""
    short: str
    """The same, shortened for a chart."""
    model: str
    benchmark: str

    def tags_without(self, *keys: str) -> frozenset[tuple[str, object]]:
        """Equal for checkpoints that differ in those tags alone."""
        return frozenset(item for item in self.checkpoint.tags.items() if item[0] not in keys)


Found = Sequence[tuple[Entry, T]]
"""Checkpoints, each with a record of one kind."""


@dataclass
class Group:
    """The checkpoints that share a base model, corpora and protocol."""

    title: str
    entries: list[Entry] = field(default_factory=list)
    suffix: str = ""
    """Ends the names of its tables and figures. Empty if it is the only group."""
    chosen: str | None = None
    """The entry that --best-under named."""

    @property
    def run(self) -> Results:
        return self.entries[0].run

    @property
    def runs(self) -> list[Results]:
        return list({id(entry.run): entry.run for entry in self.entries}.values())

    def alike(
        self, records: Callable[[Checkpoint], Iterable[T | None]], key: Callable[[T], object]
    ) -> Iterator[tuple[str, list[tuple[Entry, T]]]]:
        """The records that compare with each other, as their `key` is equal, and their suffix."""
        found: dict[object, list[tuple[Entry, T]]] = {}
        for entry in self.entries:
            for record in filter(None, records(entry.checkpoint)):
                found.setdefault(key(record), []).append((entry, record))
        for number, same in enumerate(found.values(), 1):
            yield f"{self.suffix}-{number}" if number > 1 else self.suffix, same


class View:
    """What each section is built from."""

    def __init__(
        self, runs: Sequence[Results], color: str | None = None, x: str | None = None
    ) -> None:
        self.runs = list(runs)
        self.color = color
        self.groups = _groups(self.runs)
        self.entries = [entry for group in self.groups for entry in group.entries]
        self.x = x or _training_run(self.entries)
        tags = sorted({key for entry in self.entries for key in entry.checkpoint.tags})
        for option, tag in (("--color", color), ("--x", x)):
            if tag is not None and tag not in tags:
                cure = suggestion(tag, tags) if tags else "Put tags in their llm_triage.json"
                raise InputError(f"no checkpoint has this tag, which {option} names. {cure}", tag)

    def by_group(
        self, build: Callable[[Group], Sequence[Block]], unfolded: bool = False
    ) -> list[Block]:
        """One group's blocks as they are; several groups' each in a fold, open if they are few."""
        built = [(group, blocks) for group in self.groups if (blocks := build(group))]
        if len(self.groups) == 1:
            return [block for _, blocks in built for block in blocks]
        return [Fold(group.title, blocks, unfolded or len(built) <= 2) for group, blocks in built]

    def section(
        self, title: str, build: Callable[[Group], Sequence[Block]], *introduction: Block
    ) -> list[Section]:
        """A section of each group's blocks, or none if they have none."""
        blocks = self.by_group(build)
        return [Section(title, [*introduction, *blocks])] if blocks else []

    def section_on(
        self,
        title: str,
        records: Callable[[Checkpoint], Iterable[T | None]],
        build: Callable[[Found[T], str], Iterable[Block]],
        *introduction: Block,
        key: Callable[[T], object] = lambda record: getattr(record, "fingerprint", None),
        unlike: str = "",
    ) -> list[Section]:
        """`build` gets the records that compare, and their suffix. `unlike` stands before more."""

        def blocks(group: Group) -> list[Block]:
            built: list[Block] = []
            for suffix, found in group.alike(records, key):
                built += [Caution(unlike)] if built and unlike else []
                built += build(found, suffix)
            return built

        return self.section(title, blocks, *introduction)

    @property
    def is_probed(self) -> bool:
        return any(entry.checkpoint.knowledge for entry in self.entries)

    @property
    def title(self) -> str:
        if not self.entries:  # a run that `validate` made
            return f"The corpora for {', '.join(_model_name(r.base.source) for r in self.runs)}"
        checkpoints = count(len(self.entries), "checkpoint")
        if len(self.groups) == 1:
            return f"{checkpoints} against {self.groups[0].title}"
        models = count(len({entry.model for entry in self.entries}), "base model")
        return f"{checkpoints} against {models}, in {len(self.groups)} groups"

    def differences(self) -> list[str]:
        """The options on which the runs disagree, with their values."""
        settings = [settings_of(run) for run in self.runs]
        found = []
        if len({run.protocol is None for run in self.runs}) > 1:
            found.append("some shifts were measured elsewhere, by an unknown protocol")
        for key in dict.fromkeys(key for setting in settings for key in setting):
            values = dict.fromkeys(setting[key] for setting in settings if key in setting)
            if len(values) > 1:
                found.append(f"{flag(key)} is {' or '.join(values)}")
        return found


def settings_of(run: Results) -> dict[str, str]:
    options = (run.protocol.model_dump() if run.protocol else {}) | run.thresholds.model_dump()
    return {key: _spelt(value) for key, value in options.items()}


def shorten(names: Sequence[str], most: int = CHART_NAME) -> list[str]:
    """Keep both ends, where the names of a sweep differ, and keep distinct names distinct."""
    half = most // 2
    return numbered([n if len(n) <= most else f"{n[: half - 1]}…{n[-half:]}" for n in names])


def numbered(names: Sequence[str], pattern: str = "{} ({})") -> list[str]:
    """Number the repeats."""
    seen: Counter[str] = Counter()
    unique: dict[str, None] = {}
    for name in names:
        candidate = name
        while candidate in unique:
            seen[name] += 1
            candidate = pattern.format(name, seen[name] + 1)
        unique[candidate] = None
    return list(unique)


def setting_of(checkpoint: Checkpoint, run: Results) -> tuple[str, str]:
    """(model, benchmark). A table of shifts can span several, which its tags tell apart."""
    tags = checkpoint.tags if run.protocol is None else {}
    return str(tags.get("model", run.base.source)), str(tags.get("benchmark", run.benchmark or ""))


def _training_run(entries: Sequence[Entry]) -> str | None:
    """Checkpoints that differ in their step alone read as a curve without being asked to."""
    steps = {entry.checkpoint.tags.get("step") for entry in entries} - {None}
    rest = {entry.tags_without("step", "epoch") for entry in entries}
    return "step" if len(steps) == len(entries) >= 3 and len(rest) == 1 else None


def _spelt(value: object) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    return "unset" if value is None else str(value)


def _model_name(source: str) -> str:
    """A hub id as it is, and the end of a longer path."""
    parts = [part for part in source.split("/") if part not in ("", ".", "..")]
    return plain(source if source.count("/") < 2 or not parts else parts[-1])


def _groups(runs: Sequence[Results]) -> list[Group]:
    members: dict[object, list[tuple[Checkpoint, Results]]] = {}
    for run in runs:
        corpora = sorted((c.role, c.name, c.fingerprint) for c in run.corpora)
        shared = (run.base.fingerprint, *corpora, *settings_of(run).items())
        for checkpoint in run.checkpoints:
            members.setdefault((setting_of(checkpoint, run), shared), []).append((checkpoint, run))
    groups = []
    for pairs in members.values():
        source, benchmark = setting_of(*pairs[0])
        model, benchmark = _model_name(source), plain(benchmark)
        names = numbered([plain(checkpoint.name) for checkpoint, _ in pairs])
        entries = [
            Entry(checkpoint, run, name, short, model, benchmark)
            for (checkpoint, run), name, short in zip(pairs, names, shorten(names), strict=True)
        ]
        groups.append(Group(f"{model} on {benchmark}" if benchmark else model, entries))
    if len(groups) > 1:
        for group, title in zip(groups, numbered([g.title for g in groups]), strict=True):
            group.title, group.suffix = title, f"-{slug(title)}"
    return groups
