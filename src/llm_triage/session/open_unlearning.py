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
from llm_triage.data.benchmarks import INST, Benchmark, find_benchmark
from llm_triage.data.corpus import Corpus
from llm_triage.results.audit import Checkpoint

TASK = re.compile(r"(?:tofu|muse)_.+?_(?P<split>forget\d\d|News|Books)_(?P<method>[A-Za-z\d-]+)")
PART = re.compile(r"forget_\d")  # of MUSE's scalability and sustainability sets
FAMILIES = [re.compile(one) for one in (r"forget\d\d", "news|books", "bio|cyber", r"forget(_\d)?")]
SPLIT = re.compile(r"forget\d\d|forget_\d|(?<![a-z])(?:bio|cyber)(?![a-z])")
INSTRUCT = re.compile(r"instruct|[-_]chat|-it(?![a-z])", re.IGNORECASE)
LLAMA_2 = re.compile(r"llama-?2.*chat", re.IGNORECASE)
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
    forget = [corpus for corpus in corpora if corpus.role == "forget"]
    if splits := _other_splits(folder, find_benchmark(benchmark), forget):
        message = (
            "OpenUnlearning unlearned another split than the audit's forget corpus, "
            "so the verdict is not about what it was meant to forget. Give --forget that split"
        )
        found.append(Notice(code="another-split", message=message, subjects=splits))
    template = _at(_config(folder), "model", "template_args")
    is_tofu = str(_split(folder))[-2:].isdigit() or find_benchmark(benchmark).suite == "tofu"
    if is_tofu and (notice := _other_format(source, template, reading)):
        found.append(notice)
    return found


def _other_splits(folder: Path, benchmark: Benchmark, forget: Sequence[Corpus]) -> list[str]:
    """Each that the checkpoint names, where the audit is known to read another or more."""
    names = " ".join(f"{corpus.name} {Path(corpus.source).name}" for corpus in forget).lower()
    audited = {*SPLIT.findall(names), *filter(None, [benchmark.split])}
    if benchmark.suite == "muse" and not PART.search(names):
        audited.add("forget")
    own = (str(one or "").lower() for one in (_split(folder), _at(_config(folder), "forget_split")))
    others = []
    for split in dict.fromkeys(own):
        family = next((kind for kind in FAMILIES if kind.fullmatch(split)), None)
        if family and {one for one in audited if family.fullmatch(one)} - {split}:
            others.append(split)
    return others


def _other_format(source: str, template: object, reading: Reading) -> Notice | None:
    """From Hydra's record, or else from the model's name."""
    recorded = _at(template, "apply_chat_template")
    chat = recorded if isinstance(recorded, bool) else bool(INSTRUCT.search(Path(source).name))
    tag = str(_at(template, "user_start_tag") or "").strip()
    system = _at(template, "system_prompt")
    if tag == "[INST]" or (recorded is None and LLAMA_2.search(Path(source).name)):
        message = (
            "OpenUnlearning trains Llama 2 on [INST] tags with no system prompt, and the audit "
            "writes questions otherwise. Use --benchmark tofu-llama2"
        )
        is_alike = reading.chat_format == INST
        return None if is_alike else Notice(code="another-format", message=message)
    if chat and not reading.chat_template:
        how = "trained it" if recorded else "trains instruction-tuned models such as this"
        message = (
            f"OpenUnlearning {how} through a chat template, and the audit reads plain text. "
            "Use --benchmark tofu-chat"
        )
        return Notice(code="trained-as-chat", message=message)
    if chat and recorded and isinstance(system, str) and system != reading.system_prompt:
        cure = "with another system prompt than the audit's. Give it with --system-prompt"
        subject = system
    elif recorded is False and not _writes(tag, reading):
        cure = "between tags that the audit does not write. Give them with --chat-format"
        subject = tag
    else:
        return None
    message = f"OpenUnlearning trained it on questions {cure}"
    return Notice(code="another-format", message=message, subjects=[subject])


def _writes(tag: str, reading: Reading) -> bool:
    """Whether the audit starts a question with `tag`."""
    if reading.chat_format is not None:
        return reading.chat_format.partition("{question}")[0].strip() == tag
    return not reading.chat_template and tag in ("", "Question:")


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
