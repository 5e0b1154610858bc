"""Data sets on the Hugging Face hub, or copies of them. Only data files are ever fetched."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from llm_triage.core.hub import refusal, status_of
from llm_triage.core.progress import quietly
from llm_triage.core.settings import Loading
from llm_triage.data.rows import DATA_SUFFIXES, suffix
from llm_triage.errors import InputError, TriageError

PREFIX = re.compile(r"hf:(//datasets/)?|https://huggingface\.co/datasets/")
SPEC = re.compile(r"([\w.-]+(?:/[\w.-]+)?)(?:@([\w./-]+))?(?::([\w.-]*)(?::([\w.-]+))?)?")
SHARD = re.compile(r"-(\d{5})-of-(\d{5})")
LOCAL_WAY = "Or give your own copy as a file, with --forget, --adjacent, --generic or --data-dir"


@dataclass(frozen=True)
class HubData:
    """One split: hf:OWNER/NAME[@REVISION][:CONFIG[:SPLIT]]."""

    repo: str
    config: str | None = None
    split: str = "train"
    revision: str | None = None

    @classmethod
    def parse(cls, spec: str) -> HubData | None:
        """None for what is not a hub spec."""
        if not (prefix := PREFIX.match(spec)):
            return None
        if not (parts := SPEC.fullmatch(spec, prefix.end())):
            raise InputError("write a hub data set as hf:OWNER/NAME[@REVISION]:CONFIG:SPLIT", spec)
        return cls(parts[1], parts[3] or None, parts[4] or "train", parts[2])

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"hf:{self.repo}{revision}:{self.config or ''}:{self.split}"


def fetch(data: HubData, loading: Loading) -> list[Path]:
    """The split's files in the local hub cache, downloaded first unless offline."""
    card = _snapshot(data, ["README.md"], loading, quiet=True)
    patterns = _patterns(card, data)
    endings = [f"*{kind}*" for kind in DATA_SUFFIXES]
    wanted = [p[:-1] + end if p.endswith("*") else p for p in patterns for end in endings]
    files = split_files(_snapshot(data, sorted(set(wanted)), loading), data)
    if files:
        return files
    if loading.offline:
        raise _not_cached(data)
    raise InputError(
        "the data set has no data files for this config and split, and a loading script is "
        f"never run. Check hf:OWNER/NAME:CONFIG:SPLIT. {LOCAL_WAY}",
        data,
    )


def split_files(folder: Path, data: HubData) -> list[Path]:
    """The split's files in a copy of the repository. Empty if it has none."""
    patterns = _patterns(folder, data)
    present = {
        path.relative_to(folder).as_posix(): path
        for pattern in patterns
        for path in folder.glob(re.sub(r"\*\*$", "**/*", pattern))
        if suffix(path) in DATA_SUFFIXES and path.is_file()
    }
    files = [present[name] for name in sorted(present)]
    totals = {int(shard[2]) for file in files if (shard := SHARD.search(file.name))}
    if totals and len(files) < max(totals):
        raise InputError(
            f"only {len(files)} of the split's {max(totals)} files are there. Download the rest",
            folder,
        )
    return files


def _patterns(folder: Path, data: HubData) -> list[str]:
    """Where the split lies: by the data set's card, else by the hub's conventions."""
    paths = _card_patterns(folder / "README.md", data)
    if inside := [p for p in paths if p and not p.startswith("/") and ".." not in Path(p).parts]:
        return inside
    folders = [f"{data.config}/"] if data.config else ["data/", ""]
    patterns = [f"{prefix}{data.split}{end}" for prefix in folders for end in ("-*", ".*")]
    if data.config and data.split == "train":
        patterns += [f"{data.config}{kind}" for kind in (".json", ".jsonl", ".parquet")]
    return patterns


def _card_patterns(card: Path, data: HubData) -> list[str]:
    """Empty where the card is absent or malformed, or does not list the split."""
    if not card.is_file():
        return []
    from datasets.data_files import sanitize_patterns
    from datasets.utils.metadata import MetadataConfigs
    from huggingface_hub import DatasetCardData, metadata_load

    try:
        listed = (metadata_load(card) or {}).get("configs")
        configs = MetadataConfigs.from_dataset_card_data(DatasetCardData(configs=listed))
        if (name := data.config or configs.get_default_config_name()) or not configs:
            return list(sanitize_patterns(configs[name]["data_files"])[data.split])
    except (OSError, ValueError, KeyError, TypeError, yaml.YAMLError):
        return []
    message = "the data set has several configs. Choose with hf:OWNER/NAME:CONFIG"
    raise InputError(message, data.repo, *list(configs)[:20])


def _not_cached(data: HubData) -> InputError:
    return InputError(
        "the data set is not in the local hub cache, and the hub is out of reach or --offline "
        f"is on. Download it where there is a network. {LOCAL_WAY}",
        data,
        reason="not-cached",
    )


def _snapshot(data: HubData, patterns: list[str], loading: Loading, quiet: bool = False) -> Path:
    import huggingface_hub

    try:
        with quietly(quiet or loading.quiet):
            folder = huggingface_hub.snapshot_download(
                data.repo,
                repo_type="dataset",
                revision=data.revision,
                allow_patterns=patterns,
                local_files_only=loading.offline,
            )
    except Exception as error:  # the hub's, the HTTP client's or the system's
        raise _explained(error, data) from error
    return Path(str(folder))


def _explained(error: Exception, data: HubData) -> TriageError:
    from huggingface_hub import errors

    if refused := refusal(error, data, LOCAL_WAY):
        return refused
    if status_of(error) in (401, 404) or isinstance(error, errors.HFValidationError):
        return InputError(
            "the hub has no such data set or revision. If it is private, run "
            f"`hf auth login`. {LOCAL_WAY}",
            data,
        )
    return _not_cached(data)
