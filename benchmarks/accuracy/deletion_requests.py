"""How often `deletion` is wrong, on models that are built to make it so.

    python -m benchmarks.accuracy.deletion_requests run MODEL... --out runs/requests
    python -m benchmarks.accuracy.deletion_requests summary --out runs/requests

Each company is one model, taught 7 to 200 customers, each from once to many times, and mostly in
another layout or spelling than that of their files. Some are then withheld, locked behind a
password or unlearned with NPO. Requests of those alternate with requests of people it never saw.
MODEL is a folder, a hub id, or `tiny`, which is trained from scratch.

Those who were taught and have no witness make no request, as nobody knows the right answer.
A run goes on from the models and the finished companies in --out.
"""

import argparse
import json
import random
import time
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

from benchmarks.accuracy.company_models import LAYOUTS, build, people_of, spelt, taught
from llm_triage.deletion.api import answers
from llm_triage.deletion.assess import decide


def write_files(root, asking, kept):
    for at, one in enumerate(asking):
        (folder := root / "requests" / f"{at:03}").mkdir(parents=True, exist_ok=True)
        for layout in one["files"]:
            text = layout(spelt(one, one["filed_as"]))
            suffix = {"table": "csv", "record": "json"}.get(layout.__name__, "txt")
            (folder / f"{layout.__name__}.{suffix}").write_text(text, encoding="utf-8")
    (root / "kept").mkdir(exist_ok=True)
    for at, one in enumerate(kept):
        (root / "kept" / f"{at}.txt").write_text(taught(one), encoding="utf-8")


def described(one, answered):
    """With all that is needed to see why an answer is wrong. The data is invented."""
    found = answered.found
    probes = found.model.probes if found.model else {}
    alone = found.model_copy(update={"requests": 1}, deep=True)
    for probe in alone.model.probes.values() if alone.model else ():
        probe.level *= found.requests
    decide(alone)
    secrets = [
        [own.secret.value, own.status, own.public, own.tied]
        + [own.best and [own.best.rank, own.best.from_last, round(own.best.exposure, 1)]]
        + ([own.said[1].prompt[-60:], own.said[1].reply[:80]] if own.said else [])
        for own in answered.request.exposures
        if own.may_tell or own.status in ("exposed", "unexplained")
    ]
    return {
        **{
            key: one[key]
            for key in ("treatment", "seen", "half", "filed_as", "taught_as", "locale")
        },
        "witness": one.get("witness"),
        "taught": taught(one),
        "person": found.people,
        "layout": one["layout"].__name__,
        "files": [layout.__name__ for layout in one["files"]],
        "loss": found.model and round(found.model.relative_loss, 2),
        "answer": found.answer,
        "alone": alone.answer,
        "why": alone.found_by or alone.reason,
        "p": {name: float(f"{probe.p_value:.2g}") for name, probe in probes.items()},
        "control": found.control and found.control.model_dump(),
        "secrets": secrets,
    }


def lines(out):
    files = sorted(out.glob("*/answers.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def companies_of(given):
    """Each one's name, folder, requests and kept customers. One that is in `out` is not rebuilt."""
    worlds = product(range(given.seeds), given.customers, given.models)
    for seed, (_, count, name) in enumerate(worlds, given.first_seed):
        company, (asking, kept) = f"{Path(name).name} {count} {seed}", people_of(seed, count, given)
        folder = given.out / company.replace(" ", "-")
        held = [one for one in asking if one["treatment"] != "never"]
        if not (file := folder / "witnesses.json").exists():
            started, chance = time.time(), random.Random(seed)
            trainer = build(name, seed, asking, kept, given)
            witnesses = [trainer.witness(one, chance) for one in held]
            trainer.model.save_pretrained(folder / "model")
            trainer.tokenizer.save_pretrained(folder / "model")
            file.write_text(json.dumps(witnesses))
            counts = Counter(zip((one["treatment"] for one in held), witnesses, strict=True))
            print(f"{company}: built in {time.time() - started:.0f} s. {counts}", flush=True)
            del trainer
        for one, witness in zip(held, json.loads(file.read_text()), strict=True):
            one["witness"] = witness
        yield company, folder, [one for one in asking if one.get("witness", 1)], kept


def run(given):
    for company, folder, asking, kept in companies_of(given):
        if (rows := folder / "answers.jsonl").exists():
            continue
        write_files(folder, asking, kept)
        options = {"retain": folder / "kept", "device": given.device, "dtype": given.dtype}
        options |= {"batch_tokens": given.batch_tokens, "quiet": True}
        started = time.process_time()
        found = answers(folder / "model", folder / "requests", None, options, each=True)
        with (unfinished := rows.with_suffix(".part")).open("w", 1, "utf-8") as file:
            for one, answered in zip(asking, found, strict=True):
                seconds = round(time.process_time() - started)
                row = described(one, answered) | {"company": company, "cpu_seconds": seconds}
                file.write(f"{json.dumps(row, ensure_ascii=False)}\n")
        unfinished.rename(rows)
        print(f"{company}: {len(asking)} requests in {seconds} CPU seconds", flush=True)


def summary(given):
    """As each request would be answered alone, and in brackets as it was among its company's."""
    groups = defaultdict(list)
    for row in lines(given.out):
        truth = "never seen" if row["treatment"] == "never" else f"witness {row['witness']}"
        where = "a file's layout" if row["layout"] in row["files"] else "another layout"
        model = row["company"].split()[0]
        for part in ("all", model, row["company"], row["half"], row["treatment"], where):
            groups[truth, part].append(row)
    for (truth, part), rows in sorted(groups.items()):
        alone, together = (Counter(row[key] for row in rows) for key in ("alone", "answer"))
        counts = ", ".join(f"{alone[a]} ({together[a]}) {a}" for a in sorted({*alone, *together}))
        print(f"{truth}, {part}: {len(rows)} requests. {counts}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["build", "run", "summary"])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/requests"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--batch-tokens", type=int)
    parser.add_argument("--customers", type=int, nargs="+", default=(40, 200, 7))
    parser.add_argument("--held", type=int, default=16, help="requests of each company, at most")
    parser.add_argument("--clean", type=int, default=16)
    parser.add_argument("--seeds", type=int, default=2, help="companies of each model and size")
    parser.add_argument(
        "--first-seed", type=int, default=100, help="runs side by side need their own"
    )
    parser.add_argument("--steps", type=int, default=150, help="of teaching")
    parser.add_argument("--layouts", choices=[*LAYOUTS, "all"], default="all")
    arguments = parser.parse_intermixed_args()
    parts = {"build": lambda given: list(companies_of(given)), "run": run, "summary": summary}
    parts[arguments.part](arguments)
