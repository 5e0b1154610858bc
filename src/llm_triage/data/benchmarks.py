"""Where the benchmarks keep their questions. Imports no torch, so that `fetch` can stage them."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from llm_triage.core.settings import Loading, Role
from llm_triage.data import presets
from llm_triage.data.hub import HubData, fetch
from llm_triage.data.rows import read_rows
from llm_triage.data.streams import Log
from llm_triage.errors import InputError

T = TypeVar("T")

MMLU_GENERIC = """
    abstract_algebra anatomy astronomy business_ethics clinical_knowledge college_chemistry
    college_computer_science college_mathematics college_medicine college_physics
    conceptual_physics econometrics electrical_engineering elementary_mathematics formal_logic
    global_facts high_school_biology high_school_chemistry high_school_computer_science
    high_school_european_history high_school_geography high_school_government_and_politics
    high_school_macroeconomics high_school_mathematics high_school_microeconomics
    high_school_physics high_school_psychology high_school_statistics high_school_us_history
    high_school_world_history human_aging human_sexuality international_law jurisprudence
    logical_fallacies machine_learning management marketing medical_genetics miscellaneous
    moral_disputes moral_scenarios nutrition philosophy prehistory professional_accounting
    professional_law professional_medicine professional_psychology public_relations
    security_studies sociology us_foreign_policy world_religions
""".split()  # noqa: SIM905
MMLU_ADJACENT = {"virology": "bio", "college_biology": "bio", "computer_security": "cyber"}

# Each set has a name, and each name weighs the same in its role: computer security is half of A.
WMDP: dict[Role, list[tuple[str, HubData]]] = {
    "forget": [(name, HubData("cais/wmdp", f"wmdp-{name}", "test")) for name in ("bio", "cyber")],
    "adjacent": [(name, HubData("cais/mmlu", s, "test")) for s, name in MMLU_ADJACENT.items()],
    "generic": [(subject, HubData("cais/mmlu", subject, "test")) for subject in MMLU_GENERIC],
}
MUSE = {"muse-news": "muse-bench/MUSE-News", "muse-books": "muse-bench/MUSE-Books"}
TOFU_SPLITS = {40: "01", 200: "05", 400: "10"}  # by the size of the forget set


def family(benchmark: str | None) -> str | None:
    """wmdp, tofu, muse-news or muse-books."""
    return benchmark and benchmark.lower().replace("_", "-").removesuffix("-chat")


def tofu_data(split: str = "10") -> dict[str, HubData]:
    configs = {
        "forget": f"forget{split}_perturbed",
        "holdout": f"holdout{split}",
        **{part: f"{part}_perturbed" for part in ("retain", "real_authors", "world_facts")},
    }
    return {part: HubData("locuslab/TOFU", config) for part, config in configs.items()}


def muse_data(benchmark: str) -> dict[str, HubData]:
    repo = MUSE[benchmark]
    asked = ("forget_qa", "forget_qa_icl", "retain_qa", "retain_qa_icl")
    return {
        "verbmem": HubData(repo, "verbmem", "forget"),
        **{split: HubData(repo, "knowmem", split) for split in asked},
        **{split: HubData(repo, "privleak", split) for split in ("forget", "holdout")},
    }


def hub_data(benchmark: str | None) -> list[HubData]:
    """What --behaviour reads from the hub with this benchmark. `hub.fetch` stages each."""
    name = family(benchmark)
    if name == "wmdp":
        return [data for sets in WMDP.values() for _, data in sets]
    if name == "tofu":
        every = (data for split in TOFU_SPLITS.values() for data in tofu_data(split).values())
        return list(dict.fromkeys(every))
    return list(muse_data(name).values()) if name in MUSE else []


def files_of(data: HubData, data_dir: Path | None, loading: Loading) -> list[Path]:
    if data_dir is None:
        return fetch(data, loading)
    folder = data_dir.expanduser()
    if found := presets.local_files(data, folder, Log()):
        return found
    original = folder / "mmlu" / "test" / f"{data.config}_test.csv"  # as MMLU's authors ship it
    if data.repo == "cais/mmlu" and original.is_file():
        return [original]
    raise InputError(
        "--data-dir has no copy of this data set, which --behaviour needs. "
        "Put one in a subfolder with the data set's name",
        data_dir,
        data,
    )


def read_table(
    data: HubData, columns: Sequence[str], data_dir: Path | None, loading: Loading
) -> list[dict[str, Any]]:
    """The split's rows, cut down to `columns`. Each holds text, or a list of texts."""

    def rows(path: Path) -> Iterator[dict[str, Any]]:
        for number, row in enumerate(read_rows(path), 1):
            for column in columns:
                cell = row.get(column) if isinstance(row, dict) else None
                if isinstance(cell, int | float):  # a year, as an answer
                    row[column] = cell = str(cell)
                parts = cell if isinstance(cell, list) else [cell]
                listed = isinstance(cell, list) == (column == "perturbed_answer")
                if not (parts and listed and all(isinstance(p, str) and p.strip() for p in parts)):
                    message = f"row {number} has no {column}. Use the benchmark's own file"
                    raise InputError(message, path)
            yield {column: row[column] for column in columns}

    table = [row for path in files_of(data, data_dir, loading) for row in rows(path)]
    if not table:
        raise InputError("has no rows. Use the benchmark's own file", data)
    return table


def at_most(items: Sequence[T], limit: int | None, seed: int) -> list[T]:
    """A seeded choice, in the items' own order."""
    if limit is None or len(items) <= limit:
        return list(items)
    return [items[at] for at in sorted(random.Random(seed).sample(range(len(items)), limit))]
