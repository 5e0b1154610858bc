"""Which of a folder's files hold its weights. Any others that could are refused or named."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor
from transformers.modeling_utils import load_state_dict

from llm_triage.core.records import Notice
from llm_triage.core.settings import Loading
from llm_triage.errors import InputError
from llm_triage.models.folders import check_present, read_json, reading

SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".gguf", ".distcp")
TRAINING_STATE = re.compile(r"optim|scheduler|scaler|_states?[_.]|training_args|model_fsdp")
STEP = re.compile(r"(checkpoint|ckpt|step|global_step|epoch)[-_=]?\d+")
PICKLES = {"model": "pytorch_model.bin", "adapter_model": "adapter_model.bin"}


def weight_files(folder: Path, stem: str, loading: Loading) -> list[Path]:
    """The files of the weights called `stem` (model or adapter_model), checked to be whole."""
    safe, pickled = _saves(folder, f"{stem}.safetensors"), _saves(folder, PICKLES[stem])
    if pickled and not safe and not loading.allow_pickle:
        raise InputError(
            "the weights are in a pickle format, which can run code. "
            "Save them as safetensors or, if you trust them, add --allow-pickle",
            folder,
        )
    if stem == "model" and (named := _named_in_config(folder)):
        safe, pickled = [named], []
    if not (safe or pickled):
        return []
    files, *rivals = safe + pickled * loading.allow_pickle
    if re.search(r"-\d+-of-\d+\.", files[0].name) and not _indexes(folder):
        raise InputError("holds shards without their index.json. Copy that file too", folder)
    _check_tensors(files)
    for rival in rivals:
        present = [file for file in rival if file.exists()]
        if present and not _agree(files, present):
            raise InputError(
                "holds two saves with different weights, and transformers would load the first. "
                "Delete the one that is out of date",
                folder,
                *(save[0].name for save in (files, present)),
            )
    return files


def tensors(files: Sequence[Path], device: str = "cpu") -> dict[str, Tensor]:
    """Mapped from the files. On the device "meta", only the names, shapes and types are read."""
    found: dict[str, Tensor] = {}
    for file in files:
        check_present(file)
        with reading("this weight file", file, "It is cut or damaged. Save or download it again"):
            found |= load_state_dict(str(file), map_location=device)
    return found


def unread(folder: Path, files: Sequence[Path], loading: Loading) -> Iterator[Notice]:
    """Of the files that may hold weights, those that were neither read nor found equal."""
    stem = "adapter_model" if files[0].name.startswith("adapter_") else "model"
    names = [f"{stem}.safetensors", *[PICKLES[stem]] * loading.allow_pickle]
    saves = [save for name in names for save in _saves(folder, name)]
    read = {file for save in ([] if _named_in_config(folder) else saves) for file in save}
    others = [file for file in possible_weights(folder) if file not in read | {*files}]
    # save_pretrained leaves the index of shards that it deleted. A newer one has lost its own.
    saved = max(file.stat().st_mtime for file in files)
    for index in _indexes(folder):
        if index.stat().st_mtime > saved and not any(file.exists() for file in _listed(index)):
            others.append(index)
    if others:
        message = (
            "Other weights lie beside those that were measured, and were not read. "
            "If they are out of date, move them away"
        )
        yield Notice(code="unread-weights", message=message, subjects=[*map(str, others)])


def possible_weights(folder: Path) -> list[Path]:
    """Every file there that may hold weights, apart from a trainer's own state."""
    files = (file for file in sorted(folder.iterdir()) if file.suffix in SUFFIXES)
    return [f for f in files if not f.name.startswith(".") and not TRAINING_STATE.search(f.name)]


def watch(folder: Path) -> Callable[[], None]:
    """A check that the model's files are still as they are now."""

    def stamps() -> dict[str, tuple[int, int, int]]:
        found = {}
        with suppress(OSError):  # what has gone differs by its absence
            settings = [folder / "config.json", folder / "adapter_config.json", *_indexes(folder)]
            for file in filter(Path.exists, possible_weights(folder) + settings):
                status = file.stat()
                found[file.name] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return found

    before = stamps()

    def verify() -> None:
        if changed := sorted({name for name, _ in before.items() ^ stamps().items()}):
            raise InputError(
                "its files changed while they were in use, so nothing measured since is kept. "
                "Run the same command again when they are final",
                folder,
                *changed[:3],
            )

    return verify


def _saves(folder: Path, name: str) -> list[list[Path]]:
    """The single file of that name, and its shards: in the order that transformers tries them."""
    single, index = folder / name, folder / f"{name}.index.json"
    numbered = sorted(folder.glob(f"{single.stem}-[0-9]*-of-[0-9]*{single.suffix}"))
    shards = _listed(index) if index.exists() else numbered
    return [save for save in ([single] * (single.exists() or single.is_symlink()), shards) if save]


def _indexes(folder: Path) -> list[Path]:
    return [index for index in sorted(folder.glob("*model.*.index.json")) if index.exists()]


def _listed(index: Path) -> list[Path]:
    with reading("this index", index, "Correct it, or copy it again"):
        names = set(read_json(index).get("weight_map", {}).values())
        return [index.parent / name for name in sorted(names)]


def _named_in_config(folder: Path) -> list[Path]:
    config = folder / "config.json"
    name = str(config.exists() and read_json(config).get("transformers_weights"))
    if name.endswith(".safetensors.index.json"):
        return _listed(folder / name)
    return [folder / name] if name.endswith(".safetensors") else []


def _check_tensors(files: list[Path]) -> None:
    homes: dict[str, Path] = {}
    empty = []
    for file in files:
        for name, tensor in tensors([file], "meta").items():
            if (home := homes.setdefault(name, file)) != file and not _agree([home], [file]):
                message = "two shards hold different values of a tensor. They are of two saves"
                raise InputError(f"{message}: save the model into an empty folder", file, name)
            empty += [name] * (tensor.shape == (0,))
    if empty or not homes:
        cause = "these tensors are empty" if empty else "the weight file holds no tensor"
        raise InputError(
            f"{cause}, as when DeepSpeed ZeRO-3 or FSDP saves without gathering them. "
            "Gather the weights, as trainer.save_model does, and save those",
            files[0].parent,
            *empty[:3],
        )


def _agree(ours: Sequence[Path], theirs: Sequence[Path]) -> bool:
    """Whether they share tensors, and all of those are equal."""
    one, other = tensors(ours), tensors(theirs)
    pairs = [(one[name], other[name]) for name in one.keys() & other.keys()]
    return bool(pairs) and all(torch.equal(a.float(), b.float()) for a, b in pairs)
