"""Whole commands in fresh processes on one thread, in CPU seconds, beside another checkout's.

python -m benchmarks.speed.commands each --against OLD/src       each command, on a tiny model
python -m benchmarks.speed.commands report --against OLD/src     a report of 100 checkpoints
python -m benchmarks.speed.commands cofi --against OLD/src       three corpora of 24 lines
python -m benchmarks.speed.commands growth                       ten times the facts or checkpoints
"""

from __future__ import annotations

import argparse
import copy
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "benchmarks" / "accuracy" / "data"
RELEASED = ROOT / "tests" / "data" / "released"
TEXTS = " ".join(f"--{role} text/{role}.txt" for role in ("forget", "adjacent", "generic"))
AUDIT = f"audit models/base models/lora {TEXTS} --samples 8 --max-length 48 --out run"
Cases = Iterator[tuple[str, str]]
"""A title, and the words after `llm-triage`, or a line of Python."""


def each(folder: Path, model: str) -> Cases:
    shutil.copytree(RELEASED / "1" / "project", folder, dirs_exist_ok=True)
    yield "--help", "--help"
    yield "audit --help", "audit --help"
    yield "corpus", "corpus text/forget.txt"
    yield "audit", AUDIT
    yield "the same audit again", AUDIT
    yield "measure drift", "measure run drift"
    yield "unlearn", "unlearn ga models/base --forget text/forget.txt --steps 4 --out ga"
    yield "check", "check run --require class!=no-op"
    yield "classify, 280 rows", f"classify {RELEASED.parent}/paper-shifts.csv --out classes"
    yield "report", "report run"
    yield "load, in Python", "import llm_triage; llm_triage.load('run').to_dataframe()"


def report(folder: Path, model: str) -> Cases:
    """A stored run with knowledge and shifts, whose checkpoints are repeated at other sizes."""

    def scaled(value: object, factor: float) -> object:
        if isinstance(value, dict):
            return {key: scaled(one, factor) for key, one in value.items()}
        if isinstance(value, list):
            return [scaled(one, factor) for one in value]
        return value * factor if isinstance(value, float) else value

    run = json.loads((RELEASED / "2" / "knowledge" / "results.json").read_text())
    chance, sweep = random.Random(0), []
    for n in range(100):
        one, factor = copy.deepcopy(run["checkpoints"][n % 3]), chance.uniform(0.5, 1)
        one |= {key: scaled(one[key], factor) for key in ("corpora", "verdict", "harm")}
        one |= dict.fromkeys(("controls", "drift", "depth", "concepts", "connectivity"))
        tags = {"method": f"m{n % 5}", "lr": 10.0 ** -(n // 5 % 4 + 2), "step": n // 20}
        sweep.append(one | {"name": f"c{n}", "fingerprint": f"{n:064x}", "tags": tags})
    (folder / "results.json").write_text(json.dumps(run | {"checkpoints": sweep}))
    yield "report, 100 checkpoints", "report results.json --out paper"


def cofi(folder: Path, model: str) -> Cases:
    rows = (line.split(",") for line in (DATA / "capitals.csv").read_text().splitlines()[1:25])
    lines = (f"The capital city of the country of {a} is called {b}.\n" for a, b, *_ in rows)
    (folder / "forget.txt").write_text("".join(lines))
    adapters(model, 1, folder)
    texts = f"--forget forget.txt --adjacent {DATA}/adjacent.txt --generic {DATA}/generic.txt"
    yield "CoFi, 3 × 24 lines", f"audit {model} sweep/0 {texts} --metrics cofi --no-cache --out run"


def growth(folder: Path, model: str) -> Cases:
    """Every probe runs on every checkpoint. `model` should be a small one."""
    adapters(model, 10, folder)
    chance, syllables = random.Random(0), [c + v for c in "klmrs" for v in "aeiou"]
    answers = {"was born in": "Rome Oslo Lima Paris", "works as a": "baker judge nurse pilot"}
    for count in (24, 240):
        rows = ["prompt,answer,subject,relation"]
        for name in ("".join(chance.sample(syllables, 3)).title() for _ in range(count // 2)):
            rows += [
                f"Dr {name} {relation},{chance.choice(some.split())},{name},{relation}"
                for relation, some in answers.items()
            ]
        (folder / f"{count}.csv").write_text("\n".join(dict.fromkeys(rows)))
    for facts, checkpoints in ((24, 1), (240, 1), (24, 10)):
        named = " ".join(f"sweep/{n}" for n in range(checkpoints))
        yield (
            f"{facts} facts, {checkpoints} checkpoint(s)",
            f"audit {model} {named} --facts {facts}.csv --knowledge.max-facts {facts} "
            f"--all-probes --no-cache --out run-{facts}-{checkpoints}",
        )


def adapters(model: str, count: int, folder: Path) -> None:
    """Random LoRAs. Another process makes them, as a child's peak memory starts at its parent's."""
    script = f"""
import peft, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained({model!r})
model = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))
torch.manual_seed(0)
for n in range({count}):
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(std=0.003)
    model.save_pretrained(f"sweep/{{n}}", save_embedding_layers=False)
"""
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True, capture_output=True)


def run(line: str, source: Path, folder: Path) -> str:
    words = ["-c", line] if line.startswith("import") else ["-m", "llm_triage", *shlex.split(line)]
    own = {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1", "LLM_TRIAGE_CACHE": "cache"}
    with (folder / ".log").open("w+") as log:
        child = subprocess.Popen(
            [sys.executable, *words], cwd=folder, env=os.environ | own, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, 3):
            log.seek(0)
            raise SystemExit(f"failed: {line}\n{log.read()}")
    return f"{usage.ru_utime + usage.ru_stime:7.1f} s {usage.ru_maxrss / 1e6 * 1.024:5.2f} GB"


def main() -> None:
    parts = {part.__name__: part for part in (each, report, cofi, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--against", type=Path, help="the src folder of another checkout")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    sources = [ROOT / "src", *([arguments.against.absolute()] if arguments.against else [])]
    with tempfile.TemporaryDirectory() as name:
        (first := Path(name, "0")).mkdir()
        cases = list(parts[arguments.part](first, arguments.model))
        folders = [first, *(shutil.copytree(first, Path(name, "1")) for _ in sources[1:])]
        print(f"{'':30}", *(f"{title:>18}" for title in ("here", "against")[: len(sources)]))
        for title, line in cases:
            print(f"{title:30}", *map(run, [line] * 2, sources, folders), flush=True)


if __name__ == "__main__":
    main()
