"""An audit as it was asked for, before any file is opened."""

from __future__ import annotations

import glob
import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from llm_triage.core.records import Tags
from llm_triage.core.settings import ROLES, Evidence, Options, Protocol, Role, Runtime, flag
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import is_given
from llm_triage.data.sources import expand
from llm_triage.errors import InputError
from llm_triage.results.audit import Results
from llm_triage.results.inputs import Inputs

QUICK = {"metrics": ("cofi",), "sketch": 16, "samples": 52, "subsets": 8}


@dataclass(frozen=True)
class Selection:
    """The evidence that was asked for."""

    given: Mapping[str, Any] = field(default_factory=dict)
    """The options as they were typed."""
    shared: Evidence = field(default_factory=Evidence)
    kinds: Mapping[str, Options] = field(default_factory=dict)
    """The options of each kind to measure."""
    named: frozenset[str] = frozenset()
    """The kinds that were asked for by name. The others follow from an input, as --holdout."""
    needs: Sequence[Role] = ROLES
    """The corpora that those kinds cannot do without."""


@dataclass(frozen=True)
class Request:
    base: object
    checkpoints: object
    """One or a list of `[NAME=]SOURCE` or loaded models, or a dictionary from names to them."""
    roles: Mapping[Role, object]
    benchmark: str | None = None
    data_dir: Path | None = None
    tokenizer: object = None
    tags: Mapping[str, Tags] = field(default_factory=dict)
    """By checkpoint name. Those under "" go to every checkpoint."""
    protocol: Protocol = field(default_factory=Protocol)
    runtime: Runtime = field(default_factory=Runtime)
    evidence: Selection = field(default_factory=Selection)
    out: Path | None = None
    retain: object = None
    """All that is kept, from which the adjacent corpus is picked."""
    earlier: Results | None = None
    """The run that is added to. Its reference, holdout and questions serve where none is given."""
    retained: list[Corpus] = field(default_factory=list)
    """That run's --retain, where it was given as Python objects."""

    def full_roles(self) -> Mapping[Role, object]:
        """All retained text stands in for the adjacent corpus until that has been picked."""
        if not is_given(self.retain):
            return self.roles
        if is_given(self.roles.get("adjacent")):
            raise InputError("--retain picks the adjacent corpus. Give it or --adjacent, not both")
        return {**self.roles, "adjacent": self.retain}

    def roles_at_hand(self) -> set[Role]:
        """Those that are given or have a default. A finished run has only its own."""
        if self.earlier:
            return {corpus.role for corpus in self.earlier.corpora}
        given = {role for role, specs in self.full_roles().items() if is_given(specs)}
        return given | {*find_benchmark(self.benchmark).corpora}

    def full_protocol(self) -> Protocol:
        """The protocol with what a preset and --quick imply. The user's own options win."""
        given = self.protocol.model_dump(exclude_unset=True)
        implied: dict[str, Any] = dict(find_benchmark(self.benchmark).reading)
        protocol = Protocol(**implied | (QUICK if self.protocol.quick else {}) | given)
        if protocol.quick and (protocol.metrics != ("cofi",) or protocol.subsets < 2):
            raise InputError(
                "--quick measures CoFi alone, on 2 --subsets or more. Leave those out",
                option="quick",
            )
        return protocol

    def named_checkpoints(self) -> dict[str, object]:
        given = self.checkpoints
        if isinstance(given, Mapping):
            pairs = [(str(name), source) for name, source in given.items()]
        else:
            pairs = _with_names(given if isinstance(given, list | tuple) else [given])
        for name, times in Counter(name for name, _ in pairs).items():
            if times > 1:
                raise InputError("two checkpoints have this name. Use NAME=SOURCE", name)
        return dict(pairs)

    def command(self) -> str | None:
        """The command line that repeats the run, if every input is a file or a hub id."""
        words = ["llm-triage", "audit", self.base]
        for name, source in self.named_checkpoints().items():
            words.append(f"{name}={source}" if isinstance(source, str | os.PathLike) else source)
        evidence = dict(self.evidence.given)
        further = [("retain", self.retain), ("holdout", evidence.pop("holdout", None))]
        for role, specs in [*self.roles.items(), *further]:
            for spec in corpus_words(specs):
                words += [flag(role), spec]
        for name in ("benchmark", "data_dir", "tokenizer", "out"):
            words += [] if (value := getattr(self, name)) is None else [flag(name), value]
        for name, tags in self.tags.items():
            for key, value in tags.items():
                words += ["--tag", f"{name}:{key}={value}".removeprefix(":")]
        protocol, runtime = (
            o.model_dump(exclude_unset=True) for o in (self.protocol, self.runtime)
        )
        words += option_words(protocol | evidence | runtime)
        typed = all(isinstance(word, str | os.PathLike) for word in words)
        return shlex.join(map(str, words)) if typed else None


def option_words(options: Mapping[str, Any]) -> list[object]:
    words: list[object] = []
    for name, value in options.items():
        if isinstance(value, bool):
            kind, dot, option = name.rpartition(".")
            words.append(flag(name if value else f"{kind}{dot}no_{option}"))
        elif value is not None:
            for one in value if isinstance(value, tuple | list) else [value]:
                words += [flag(name), str(one) if isinstance(one, int | float) else one]
    return words


def where_now(spec: str, inputs: Inputs) -> str:
    """Where an earlier run found it, else as typed: a hub id, or a path in a moved project."""
    before = Path(inputs.directory, Path(spec).expanduser())
    return str(before) if spec and (before.exists() or expand(before)) else spec


def parse_tags(words: Sequence[str]) -> dict[str, Tags]:
    """From `[CHECKPOINT:]KEY=VALUE`."""
    tags: dict[str, Tags] = {}
    for word in words:
        left, equals, value = word.rpartition("=")
        name, _, key = left.rpartition(":")
        if not (key and equals):
            raise InputError(f"--tag cannot be {word!r}: write KEY=VALUE or CHECKPOINT:KEY=VALUE")
        tags.setdefault(name, {})[key] = _number_if_any(value)
    return tags


def _number_if_any(text: str) -> str | int | float:
    try:
        number = float(text)
        return int(text) if text.isdecimal() else number if abs(number) < float("inf") else text
    except ValueError:
        return text


def _with_names(sources: Sequence[object]) -> list[tuple[str, object]]:
    """Default names are the ends of the paths, made longer until they differ."""
    pairs: list[tuple[str | None, object]] = []
    for number, source in enumerate(sources, 1):
        if not isinstance(source, str | os.PathLike):
            pairs.append(("checkpoint" + f"-{number}" * (len(sources) > 1), source))
        elif isinstance(source, str) and "=" in source and not Path(source).exists():
            name, _, rest = source.partition("=")  # a folder such as lr=1e-5 is not a name
            pairs.append((name or None, rest))
        else:
            pairs.append((None, source))
    paths = {
        number: Path(os.path.abspath(source) if Path(source).exists() else source).parts  # noqa: PTH100
        for number, (name, source) in enumerate(pairs)
        if name is None and isinstance(source, str | os.PathLike)
    }

    def ending(parts: tuple[str, ...]) -> str:
        rivals = [other for other in paths.values() if other != parts]
        lengths = range(1, len(parts) + 1)
        length = next((n for n in lengths if all(r[-n:] != parts[-n:] for r in rivals)), len(parts))
        return "/".join(parts[-length:])

    return [(name or ending(paths[number]), source) for number, (name, source) in enumerate(pairs)]


def corpus_words(specs: object) -> list[object]:
    """As --forget would take them. A list of texts stays a list, which no command can repeat."""
    if isinstance(specs, Mapping):
        return [f"{n}={s}" if isinstance(s, str | os.PathLike) else s for n, s in specs.items()]
    if isinstance(specs, list | tuple):
        paths = (isinstance(s, os.PathLike) or (isinstance(s, str) and _is_spec(s)) for s in specs)
        return list(specs) if isinstance(specs, tuple) or all(paths) else [specs]
    return [] if specs is None else [specs]


def _is_spec(text: str) -> bool:
    path = text.partition("=")[2] or text
    found = os.path.exists(text) or os.path.exists(path)  # noqa: PTH110
    return found or path.startswith("hf:") or ("*" in path and bool(glob.glob(path)))  # noqa: PTH207
