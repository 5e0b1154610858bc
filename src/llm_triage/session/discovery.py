"""The checkpoints in a folder that is not itself a model: a sweep, or a Trainer's output."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from llm_triage.core.limits import FOLDER_DEPTH
from llm_triage.core.records import Notice, Tags
from llm_triage.errors import InputError
from llm_triage.models.weight_files import STEP, SUFFIXES
from llm_triage.session import open_unlearning

WEIGHTS = re.compile(r"(adapter_|pytorch_)?model(-\d+-of-\d+)?\.(safetensors|bin)(\.index\.json)?")
BESIDE_WEIGHTS = ("llm_triage.json", "generation_config.json", "adapter_config.json")
BEGUN = (*BESIDE_WEIGHTS, "config.json", ".hydra", "trainer_state.json")
LOGS = ("evals", "logs", "mlruns", "tensorboard", "wandb")
IN_NAMES = re.compile(
    r"(?<![a-z])(lr|alpha|beta|gamma|rank|layer|seed|epoch|step|checkpoint)s?[-_=]?"
    r"(\d+(?:\.\d+)?(?:e-?\d\d?)?)(?![a-z\d.])"
)


@dataclass
class Discovery:
    sources: dict[str, object] = field(default_factory=dict)
    """By name: those that were given, and those found in folders."""
    found: set[str] = field(default_factory=set)
    unfinished: list[Path] = field(default_factory=list)
    too_deep: list[Path] = field(default_factory=list)
    steps: list[Path] = field(default_factory=list)
    """Saved on the way, inside a checkpoint that was found."""
    misfits: list[str] = field(default_factory=list)

    def fits(self, name: str, check: Callable[[], object]) -> bool:
        """A folder may mix several models' runs, so there a misfit is left out, not refused."""
        try:
            check()
        except InputError:
            if name not in self.found or len(self.misfits) + 1 == len(self.sources):
                raise
            self.misfits.append(name)
        return name not in self.misfits

    def tags(self, name: str) -> Tags:
        """What another tool's files say of a checkpoint, and the path of one that was found."""
        source = self.sources[name]
        if not isinstance(source, str | os.PathLike) or Path(source, "llm_triage.json").exists():
            return {}
        known = open_unlearning.tags(Path(source).expanduser())
        if name in self.found:
            return tags_in_name(name) | known
        return tags_in_name(Path(source).name) | known if known else {}

    def warnings(self) -> Iterator[Notice]:
        if self.unfinished:
            message = "Folders that hold a run but no weights were left out. Did those runs finish?"
            yield Notice(code="no-weights", message=message, subjects=[*map(str, self.unfinished)])
        if self.too_deep:
            message = f"Checkpoints over {FOLDER_DEPTH} folders down were left out. Name these"
            yield Notice(code="too-deep", message=message, subjects=[*map(str, self.too_deep)])
        audited = {path.resolve() for path in map(_local, self.sources.values()) if path}
        if skipped := [str(path) for path in self.steps if path.resolve() not in audited]:
            message = (
                f"{len(skipped)} earlier step(s), saved inside the checkpoints, were not audited. "
                "To audit them, name them too, as in FOLDER/*/step-*"
            )
            yield Notice(code="steps-skipped", message=message, subjects=skipped)
        if self.misfits:
            message = (
                f"{len(self.misfits)} of the folder's checkpoints do not have the base model's "
                "shapes, and were left out. Audit them against their own base"
            )
            yield Notice(code="left-out", message=message, subjects=self.misfits)


def discover(named: Mapping[str, object], base: object) -> Discovery:
    """A found checkpoint is named by its path in the folder, after the folder's name if need be."""
    discovery = Discovery()
    for name, source in named.items():
        inside: dict[str, object] = {}
        if (folder := _local(source)) and not is_model(folder):
            seen = {home.resolve() for home in [_local(base)] if home}
            prefix = f"{name}/" * (len(named) > 1)
            for path in _models(folder, FOLDER_DEPTH, seen, discovery):
                inside[prefix + path.relative_to(folder).as_posix()] = str(path)
        discovery.found |= inside.keys()
        for key, value in (inside or {name: source}).items():
            if key in discovery.sources:
                raise InputError("two checkpoints have this name. Use NAME=SOURCE", key)
            discovery.sources[key] = value
    return discovery


def is_model(folder: Path) -> bool:
    return any(WEIGHTS.fullmatch(path.name) for path in _children(folder))


def tags_in_name(name: str) -> Tags:
    """From paths such as npo_lr1e-05_beta0.1, lr=2e-5/seed=1 and checkpoint-200."""
    return {
        key.replace("checkpoint", "step"): int(value) if value.isdecimal() else float(value)
        for key, value in IN_NAMES.findall(name.lower())
    }


def _local(source: object) -> Path | None:
    path = os.path.expanduser(source) if isinstance(source, str | os.PathLike) else ""  # noqa: PTH111
    return Path(path) if os.path.isdir(path) else None  # noqa: PTH112 - Path("") is a folder


def _children(folder: Path) -> list[Path]:
    """In natural order: checkpoint-20 comes before checkpoint-100."""
    try:
        paths = list(folder.iterdir())
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}). Check its rights", folder) from error
    return sorted(paths, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(20), p.name), p.name))


def _models(folder: Path, depth: int, seen: set[Path], discovery: Discovery) -> list[Path]:
    """A model's own subfolders are not searched, and a link to one already found is skipped."""
    found: list[Path] = []
    for child in sorted(_children(folder), key=Path.is_symlink):
        if child.name.startswith(".") or child.is_file() or child.resolve() in seen:
            continue
        seen.add(child.resolve())
        known = len(discovery.unfinished)
        if not child.is_dir():  # a link to a run that is gone
            discovery.unfinished.append(child)
        elif is_model(child):
            found.append(child)
            discovery.steps += [one for one in _children(child) if _is_step(one)]
        elif depth == 1 and any(WEIGHTS.fullmatch(path.name) for path in child.rglob("*model*")):
            discovery.too_deep.append(child)
        elif depth > 1 and (deeper := _models(child, depth - 1, seen, discovery)):
            found += deeper
        elif child.name in LOGS:
            del discovery.unfinished[known:]
        elif _has_begun(child):
            discovery.unfinished[known:] = [child]
    if found and any((folder / name).exists() for name in BESIDE_WEIGHTS):
        discovery.unfinished.append(folder)  # it has its steps, but not its last weights
    return found


def _is_step(path: Path) -> bool:
    return bool(STEP.fullmatch(path.name)) and path.is_dir() and is_model(path)


def _has_begun(folder: Path) -> bool:
    """Whether training made this folder. One that failed at once leaves it empty."""
    paths = _children(folder)
    marked = any(path.name in BEGUN or path.suffix in SUFFIXES for path in paths)
    return marked or not paths or bool(STEP.fullmatch(folder.name))
