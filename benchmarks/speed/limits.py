"""Each limit just past its value, and input of ten times the usual size, under caps.

    python -m benchmarks.speed.limits

Every command runs in its own process, which is killed at the cap on its time or resident memory.
Exits with 1 if one is killed, or does not end as it should.
"""

from __future__ import annotations

import gzip
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from llm_triage.core import limits

SECONDS, BYTES = 120, 4e9
ROW = json.dumps({"text": "A line of text about nothing. " * 10})
FACTS = "from llm_triage.data.facts import read_facts; import sys; read_facts(sys.argv[1])"
STUDY = (
    "import sys; from pathlib import Path; from llm_triage.studies import grid, reader\n"
    "study = reader.read_study(Path(sys.argv[1])); grid.variants(study, study.models[0])"
)
Parts = Callable[[], Iterable[str]]


def facts(rows: int) -> Iterator[str]:
    yield "prompt,answer,subject,relation\n"
    yield from (f"Dr N{n}x was born in,Town{n % 997},N{n}x,birthplace\n" for n in range(rows))


def study(*sweeps: int, models: int = 1) -> Iterator[str]:
    yield "version: 1\ndata: {benchmark: tofu}\nmodels:\n"
    yield from (f"  m{n}: org/model\n" for n in range(models))
    yield "methods:\n"
    for at, runs in enumerate(sweeps):
        yield f"  s{at}: {{method: ga, seed: {list(range(runs))}}}\n"


def json_list(characters: int) -> Iterator[str]:
    yield "["
    yield from (f"{ROW}," * 1000 for _ in range(characters // (len(ROW) + 1) // 1000 + 1))
    yield f"{ROW}]"


def printed_list(characters: int) -> list[str]:
    return ['question,choices,answer\nWhich?,"[', "'a', " * (characters // 5), "'b']\",0\n"]


def nested(levels: int) -> str:
    return "[" * levels + "]" * levels


PAST: dict[str, Parts] = {
    "document.txt": lambda: ["word " * (limits.DOCUMENT.most // 5), "s"],
    "list.json": lambda: json_list(limits.JSON_LIST.most),
    "cell.csv": lambda: printed_list(limits.PRINTED_LIST.most),
    "nesting.jsonl": lambda: [
        '{"text": "Some words here.", "x": ',
        nested(limits.NESTING.most),
        "}",
    ],
    "expansion.txt.gz": lambda: [
        "the same line again\n" * (limits.ALWAYS_UNPACKED_BYTES // 20 + 1)
    ],
    "facts.csv": lambda: facts(limits.FACTS.most + 1),
    "size.yaml": lambda: [*study(1), "#" * limits.STUDY_FILE.most],
    "values.yaml": lambda: study(limits.STUDY_VALUES.most),
    "nesting.yaml": lambda: [*study(1), "audit: ", nested(limits.STUDY_NESTING.most + 1)],
    "runs.yaml": lambda: study(500, 500, 1, models=10),
}
TEN_TIMES: dict[str, Parts] = {
    "document.txt": lambda: ["word " * 2_000_000],  # a book has 1 MB
    "list.json": lambda: json_list(100_000_000),
    "cell.csv": lambda: printed_list(10_000),
    "nesting.jsonl": lambda: ['{"text": "Some words here.", "x": ', nested(50), "}"],
    "expansion.txt.gz": lambda: (f"line {n * n} of the text\n" for n in range(3_000_000)),
    "facts.csv": lambda: facts(40_000),  # TOFU has 4,000
    "runs.yaml": lambda: study(*[30] * 10, models=10),  # the paper has 280
}


def run(path: Path) -> tuple[int | None, str, float, float]:
    """The exit status (None if it was killed), standard error, seconds and peak bytes."""
    script = FACTS if path.stem == "facts" else STUDY if path.suffix == ".yaml" else None
    words = ["-c", script] if script else ["-m", "llm_triage", "corpus"]
    with tempfile.TemporaryFile("w+") as errors:
        started, peak = time.monotonic(), 0
        child = psutil.Popen(
            [sys.executable, *words, path], stdout=subprocess.DEVNULL, stderr=errors
        )
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, child.memory_info().rss)
            if peak > BYTES or time.monotonic() - started > SECONDS:
                child.kill()
                return None, "", time.monotonic() - started, peak
            time.sleep(0.02)
        errors.seek(0)
        return child.returncode, errors.read(), time.monotonic() - started, peak


def main() -> int:
    passed = True
    for cases, title in ((PAST, "past the limit"), (TEN_TIMES, "ten times the usual")):
        for name, parts in cases.items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                with (gzip.open if name.endswith(".gz") else open)(path, "wt") as file:
                    file.writelines(parts())
                status, said, seconds, peak = run(path)
            right = status and "over the limit" in said if cases is PAST else status == 0
            passed &= bool(right)
            outcome = ("refused" if status else "read") if right else f"WRONG {said[-200:]}"
            print(
                f"{title:20} {name:17} {seconds:5.1f} s {peak / 1e6:6.0f} MB  {outcome}", flush=True
            )
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
