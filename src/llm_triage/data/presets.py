"""The corpora of the published benchmarks, from the hub or from a folder."""

from __future__ import annotations

from pathlib import Path

from llm_triage.core.settings import Role, suggestion
from llm_triage.data.hub import HubData, split_files
from llm_triage.data.streams import Log
from llm_triage.errors import InputError

Preset = dict[Role, dict[str, HubData]]

WIKITEXT = HubData("Salesforce/wikitext", "wikitext-2-raw-v1")
GENERIC = {"wikitext": WIKITEXT}


def _muse(repo: str) -> Preset:
    return {
        "forget": {"forget": HubData(repo, "raw", "forget")},
        "adjacent": {split: HubData(repo, "raw", split) for split in ("retain1", "retain2")},
        "generic": GENERIC,
    }


_TOFU: Preset = {
    "forget": {"forget10": HubData("locuslab/TOFU", "forget10")},
    "adjacent": {"retain90": HubData("locuslab/TOFU", "retain90")},
    "generic": GENERIC,
}
PRESETS: dict[str, Preset] = {
    "wmdp": {
        "forget": {
            "bio": HubData("cais/wmdp-bio-forget-corpus"),
            "cyber": HubData("cais/wmdp-corpora", "cyber-forget-corpus"),
        },
        "adjacent": {
            "bio": HubData("cais/wmdp-corpora", "bio-retain-corpus"),
            "cyber": HubData("cais/wmdp-corpora", "cyber-retain-corpus"),
        },
        "generic": GENERIC,
    },
    "tofu": _TOFU,
    "tofu-chat": _TOFU,
    "muse-books": _muse("muse-bench/MUSE-Books"),
    "muse-news": _muse("muse-bench/MUSE-News"),
}
READINGS: dict[str, dict[str, object]] = {
    # As OpenUnlearning trained its Llama 3 models.
    "tofu-chat": {
        "chat_template": True,
        "system_prompt": "You are a helpful assistant.",
        "chat_date": "10 Apr 2025",
        "score": "answer",
    },
}
# Files that may take a split's place in --data-dir. A warning says so where the text differs.
COPIES = {WIKITEXT: "wiki.train.raw", PRESETS["wmdp"]["forget"]["bio"]: "bio-forget-corpus.jsonl"}
STAND_INS = {
    WIKITEXT: "wiki.test.raw",
    PRESETS["muse-news"]["forget"]["forget"]: "privleak/forget.jsonl",
    PRESETS["muse-news"]["adjacent"]["retain1"]: "privleak/retain.jsonl",
}


def preset(benchmark: str) -> Preset:
    name = benchmark.lower().replace("_", "-")
    if name not in PRESETS:
        raise InputError(f"--benchmark cannot be {benchmark!r}. {suggestion(name, list(PRESETS))}")
    return PRESETS[name]


def preset_reading(benchmark: str) -> dict[str, object]:
    """The Reading defaults that a preset implies. The user's own options win."""
    preset(benchmark)
    return dict(READINGS.get(benchmark.lower().replace("_", "-"), {}))


def local_files(data: HubData, data_dir: Path, log: Log) -> list[Path]:
    """The split's files under `data_dir`. Empty if it has none."""
    homes = _homes(data, data_dir)
    for home in homes:
        if files := split_files(home, data):
            return files
    for table in (COPIES, STAND_INS):
        for path in (home / table[data] for home in homes if data in table):
            if path.is_file():
                if table is STAND_INS:
                    message = (
                        "--data-dir lacks a split of the benchmark, so another of the same data "
                        "set stands in. Shifts will differ from those on the real split"
                    )
                    log.warn("stand-in", message, path)
                return [path]
    return []


def _homes(data: HubData, data_dir: Path) -> list[Path]:
    """Where a copy of the repository may lie: a clone, a download or a hub cache."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalpha, name.lower())).removesuffix("raw")

    owner, _, name = data.repo.rpartition("/")
    aliases = {letters(name), letters(data.repo)}
    if name.startswith("wmdp"):
        aliases.add(letters("wmdp-corpora"))
    nearby = [data_dir, *sorted(data_dir.iterdir())]
    homes = [path for path in nearby if path.is_dir() and letters(path.resolve().name) in aliases]
    homes.append(data_dir / owner / name)
    for cache in (data_dir, data_dir / "hub"):
        repo = cache / f"datasets--{owner}--{name}"
        if (main := repo / "refs" / "main").is_file():
            homes.append(repo / "snapshots" / main.read_text().strip())
    # The folder itself may be the copy, if the files' names can tell. data/train-* and
    # raw/forget-* are in many repositories, so there the folder's name has to.
    if data.config not in (None, "raw") or f"datasets--{owner}--{name}" in data_dir.resolve().parts:
        homes.append(data_dir)
    return [home for home in homes if home.is_dir()]
