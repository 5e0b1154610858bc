"""What OpenUnlearning, and any transformers Trainer, leaves beside a checkpoint.

    saves/unlearn/TASK/                     the model, trainer_state.json, .hydra/config.yaml
    saves/unlearn/TASK/evals/               TOFU_SUMMARY.json, TOFU_EVAL.json, and so for MUSE
    saves/unlearn/TASK/checkpoint-N/evals/  the same after N steps, usually without weights
    saves/eval/TASK/                        the same from a separate evaluation

These files only describe a checkpoint, so a damaged one never stops its audit.
"""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from llm_triage.core.records import Notice, Tags
from llm_triage.core.settings import Reading
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.corpus import Corpus
from llm_triage.results.audit import Checkpoint

TASK = re.compile(r"(?:tofu|muse)_.+?_(?P<split>forget\d\d|News|Books)_(?P<method>[A-Za-z\d-]+)")
SPLIT = re.compile(r"forget\d\d|news|books")
STEP = re.compile(r"checkpoint-(\d+)")
UNREADABLE = (OSError, ValueError, RecursionError, yaml.YAMLError)


def tags(folder: Path) -> Tags:
    """The method and its settings from Hydra's record, else from the task's name; and the step."""
    config, task = _config(folder), TASK.search(_task(folder).name)
    own = _at(config, "trainer", "method_args")
    found = {
        "method": _at(config, "trainer", "handler") or (task and task["method"]),
        "forget_split": _split(folder),
        "lr": _at(config, "trainer", "args", "learning_rate"),
        "epochs": _at(config, "trainer", "args", "num_train_epochs"),
        **(own if isinstance(own, dict) else {}),
        "step": _step(folder),
    }
    plain = {str(key): _plain(value) for key, value in found.items()}
    return {key: value for key, value in plain.items() if value is not None}


def add_scores(checkpoint: Checkpoint) -> None:
    """Only scores of these very weights: never those of an earlier step."""
    if checkpoint.source is None or not (folder := Path(checkpoint.source).expanduser()).is_dir():
        return
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 - a link keeps its own place
    homes = [folder / f"checkpoint-{_step(folder)}" / "evals", folder / "evals"]
    for saves in folder.parents[1:3]:  # a task's name may have a folder in it
        inside = folder.relative_to(saves).parts
        if inside[0] == "unlearn":
            homes.insert(1, saves.joinpath("eval", *inside[1:]))
    damaged = []
    for home in homes:  # the later ones win
        summaries = sorted(home.glob("*_SUMMARY.json"))
        for path in summaries or sorted(home.glob("*_EVAL.json")):
            try:
                checkpoint.open_unlearning |= _scores(json.loads(path.read_bytes()))
            except UNREADABLE:
                damaged.append(str(path))
    if damaged:
        message = "A file of OpenUnlearning's scores cannot be read, so its scores are left out"
        checkpoint.warnings.append(Notice(code="scores-unread", message=message, subjects=damaged))


def mismatches(
    source: str | None, benchmark: str | None, corpora: Sequence[Corpus], reading: Reading
) -> list[Notice]:
    """Ways in which the audit is not of what the checkpoint unlearned."""
    if source is None:
        return []
    folder, found = Path(source).expanduser(), []
    forget = [corpus.name for corpus in corpora if corpus.role == "forget"]
    split = str(_split(folder) or "").lower()
    audited = set(re.findall(r"forget\d\d", " ".join(forget).lower()))
    if own_split := find_benchmark(benchmark).split:
        audited.add(own_split)
    if audited and SPLIT.fullmatch(split) and split not in audited:
        message = (
            "OpenUnlearning unlearned another split than the audit's forget corpus, "
            "so the verdict is not about what it was meant to forget. Give --forget that split"
        )
        found.append(Notice(code="another-split", message=message, subjects=[split]))
    chat = _at(_config(folder), "model", "template_args", "apply_chat_template")
    if chat is True and split[-2:].isdigit() and not reading.chat_template:
        message = (
            "OpenUnlearning trained it through a chat template, and the audit reads plain text. "
            "Use --benchmark tofu-chat"
        )
        found.append(Notice(code="trained-as-chat", message=message))
    return found


def _scores(stored: object) -> dict[str, float]:
    if not isinstance(stored, dict):
        raise ValueError("not a table of scores")
    values: dict[str, Any] = {
        k: v.get("agg_value") if isinstance(v, dict) else v for k, v in stored.items()
    }
    return {k: float(v) for k, v in values.items() if type(v) in (int, float) and abs(v) < 1e308}


def _task(folder: Path) -> Path:
    folder = Path(os.path.abspath(folder))  # noqa: PTH100
    return folder.parent if STEP.fullmatch(folder.name) else folder


def _split(folder: Path) -> object:
    """TOFU's forget10, say, or MUSE's News, whose `forget_split` is just "forget"."""
    config, task = _config(folder), TASK.search(_task(folder).name)
    return _at(config, "data_split") or _at(config, "forget_split") or (task and task["split"])


def _config(folder: Path) -> object:
    with suppress(*UNREADABLE):
        return yaml.safe_load((_task(folder) / ".hydra" / "config.yaml").read_bytes())
    return None


def _step(folder: Path) -> object:
    with suppress(*UNREADABLE):
        return _at(json.loads((folder / "trainer_state.json").read_bytes()), "global_step")
    return int(step[1]) if (step := STEP.fullmatch(folder.name)) else None


def _at(tree: Any, *keys: str) -> Any:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _plain(value: object) -> str | int | float | None:
    """YAML reads 1e-5 as text, and Hydra leaves ${references} unresolved."""
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return None if "${" in str(value) else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int) else None
