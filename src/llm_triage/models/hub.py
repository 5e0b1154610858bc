"""From what the user typed to a folder on this machine."""

from __future__ import annotations

import re
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from llm_triage.core.hub import refusal, status_of
from llm_triage.core.progress import quietly
from llm_triage.core.settings import Loading
from llm_triage.errors import InputError, TriageError, first_line

HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*(/\w[\w.-]*)?)(/(?P<subfolder>[^@]+))?(@(?P<revision>.+))?")
SMALL_FILES = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja")
PICKLES = ("pytorch_model*.bin", "adapter_model.bin")
CONFIGURATION = re.compile(r"(adapter_)?config\.json|model\.safetensors\.index\.json")
WEIGHTS = re.compile(r"(adapter_)?model(-\d+-of-\d+)?\.safetensors")
TOKENIZER = re.compile(r"tokenizer(_config)?\.json|chat_template\.jinja")


def is_local(spec: str) -> bool:
    """Whether it can only be a path. A folder named like a repository's owner proves nothing."""
    hub_id = HUB_ID.fullmatch(spec)
    return hub_id is None or Path(spec).expanduser().exists() or Path(hub_id["repo"]).exists()


def locate(spec: str, loading: Loading, weights: bool = True) -> Path:
    """The folder of a local model, or of `org/name[/subfolder][@revision]` once downloaded."""
    path = Path(spec).expanduser()
    if path.is_dir() and spec:
        return path
    if path.exists() and spec:
        raise InputError("is a file. Name the folder that holds the model", spec)
    hub_id = HUB_ID.fullmatch(spec)
    if hub_id is None or is_local(spec):
        raise InputError("there is no such folder. Check the path", spec)
    prefix = f"{hub_id['subfolder'].strip('/')}/" if hub_id["subfolder"] else ""

    def download(*patterns: str) -> Path:
        try:
            with quietly(loading.quiet):
                snapshot = huggingface_hub.snapshot_download(
                    hub_id["repo"],
                    revision=hub_id["revision"],
                    allow_patterns=[prefix + pattern for pattern in patterns],
                    ignore_patterns=[f"{prefix}*/*", f"{prefix}consolidated*"],
                    local_files_only=loading.offline,
                )
        except Exception as error:  # the hub's, the HTTP client's or the system's
            snapshot = getattr(error, "snapshot_path", "")
            if not snapshot or not _is_enough(Path(snapshot), hub_id["repo"], prefix, weights):
                raise _explained(error, spec, loading) from error
        return Path(str(snapshot)) / prefix

    code = ("*.py",) if loading.trust_remote_code else ()
    folder = download(*SMALL_FILES, *code, *(("*.safetensors",) if weights else ()))
    if weights and loading.allow_pickle and not any(folder.glob("*.safetensors")):
        folder = download(*PICKLES)
    if not folder.is_dir():
        raise InputError("that hub model has no such subfolder. Check the id", spec)
    return folder


def _is_enough(snapshot: Path, repo: str, prefix: str, weights: bool) -> bool:
    """Whether a part of a repository, as transformers caches it, lacks nothing that is read."""
    listed = huggingface_hub.get_cached_repo_tree(repo, revision=snapshot.name)
    names = {file.path.removeprefix(prefix) for file in listed if file.path.startswith(prefix)}
    absent = {name for name in names if not (snapshot / prefix / name).exists()}
    pickles = {name for name in names if any(fnmatch(name, pattern) for pattern in PICKLES)}
    needed = {
        *filter(CONFIGURATION.fullmatch, names),
        *({*filter(WEIGHTS.fullmatch, names)} or pickles),
    }
    if "model.safetensors" in names - absent:  # transformers then takes no shards
        needed = {"config.json"}
    if "adapter_config.json" in names and any(name.startswith("phase1/") for name in names):
        needed.add("llm_triage.json")  # it says that the adapter there comes first
    tokenizer = set(filter(TOKENIZER.fullmatch, names))
    if not weights:
        return not absent & tokenizer
    # With none of its tokenizer's files, a model is one that has no tokenizer.
    return not absent & needed and (tokenizer <= absent or not absent & tokenizer)


def _explained(error: Exception, spec: str, loading: Loading) -> TriageError:
    if refused := refusal(error, spec, "Or name a local folder"):
        return refused
    if loading.offline:
        return InputError(
            "there is no such folder, and it is not in the local hub cache, or not whole. "
            "Run `llm-triage fetch` where there is a network",
            spec,
            reason="not-cached",
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return InputError("that hub model has no such revision. Check what follows the @", spec)
    cause = f"the hub is out of reach ({first_line(error)}). Check the path, or the network"
    if status_of(error) in (401, 404) or isinstance(error, errors.HFValidationError):
        cause = "the hub has no such model. Check the path or id. If it is private, `hf auth login`"
    return InputError(f"there is no such folder, and {cause}", spec, reason="hub-failed")
