"""From what the user typed to a folder on this machine."""

from __future__ import annotations

import re
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import GatedRepoError

from llm_triage.core.progress import quietly
from llm_triage.core.settings import Loading
from llm_triage.errors import InputError, first_line

HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*(/\w[\w.-]*)?)(/(?P<subfolder>[^@]+))?(@(?P<revision>.+))?")
SMALL_FILES = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja")
PICKLES = ("pytorch_model*.bin", "adapter_model.bin")


def locate(spec: str, loading: Loading, weights: bool = True) -> Path:
    """The folder of a local model, or of `org/name[/subfolder][@revision]` once downloaded."""
    path = Path(spec).expanduser()
    if path.is_dir() and spec:
        return path
    if path.exists() and spec:
        raise InputError("is a file. Name the folder that holds the model", spec)
    hub_id = HUB_ID.fullmatch(spec)
    if hub_id is None or Path(path.parts[0]).exists():
        raise InputError("there is no such folder. Check the path", spec)
    prefix = f"{hub_id['subfolder'].strip('/')}/" if hub_id["subfolder"] else ""

    def download(*patterns: str) -> Path:
        with quietly(loading.quiet):
            snapshot = huggingface_hub.snapshot_download(
                hub_id["repo"],
                revision=hub_id["revision"],
                allow_patterns=[prefix + pattern for pattern in patterns],
                ignore_patterns=[f"{prefix}*/*", f"{prefix}consolidated*"],
                local_files_only=loading.offline,
            )
        return Path(str(snapshot)) / prefix

    try:
        code = ("*.py",) if loading.trust_remote_code else ()
        folder = download(*SMALL_FILES, *code, *(("*.safetensors",) if weights else ()))
        if weights and loading.allow_pickle and not any(folder.glob("*.safetensors")):
            folder = download(*PICKLES)
    except GatedRepoError as error:
        raise InputError(
            "this model is gated. Accept its terms on huggingface.co and run `hf auth login`, "
            "or name a local folder",
            spec,
            reason="gated",
        ) from error
    except Exception as error:
        if loading.offline:
            raise InputError(
                "there is no such folder, and it is not in the local hub cache. "
                "Run `llm-triage fetch` where there is a network",
                spec,
                reason="not-cached",
            ) from error
        raise InputError(
            f"there is no such folder, and the hub did not give it ({first_line(error)}). "
            "Check the path or id",
            spec,
            reason="hub-failed",
        ) from error
    if not folder.is_dir():
        raise InputError("that hub model has no such subfolder. Check the id", spec)
    return folder
