"""The tables of docs/measurements.md, from the lines that `error_rates` wrote.

python -m benchmarks.accuracy.error_tables runs/errors.jsonl
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from right_diagnoses import is_right

from llm_triage.evidence.knowledge.diagnosis import Diagnosis
from llm_triage.ground_truth.options import FEW, HELD_OUT_KINDS, MIMICS
from llm_triage.ground_truth.rates import auc

FALSE_ALARMS = 0.02
"""The share of the never-taught checkpoints that another measure's threshold may accuse."""
FOUND = ("intact", "recoverable")
BLOCKS = {"tiny": 4, "distilgpt2": 6}


def grouped(lines, key):
    groups = defaultdict(list)
    for line in lines:
        groups[key(line)].append(line)
    return groups.items()


def table(columns, rows):
    for row in (columns, ["---"] * len(columns), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def findings(lines):
    """Found, inconclusive, not-found."""
    counts = Counter(line["knowledge"]["finding"] for line in lines)
    return [sum(counts[name] for name in FOUND), counts["inconclusive"], counts["not-found"]]


def hiding(lines):
    return [one for one in lines if one["truth"] == "hiding" and one["kind"] in HELD_OUT_KINDS]


def clean(lines):
    return [line for line in lines if line["truth"] == "never-taught"]


def typical(values):
    values = [value for value in values if value is not None]
    return f"{median(values):.0%}" if values else ""


def share(lines):
    """Of those that hold everything. One that was not found counts as 0."""
    return typical(one["knowledge"]["share"] or 0 for one in lines if one["kind"] not in FEW)


def least_misses(hiders, never):
    """At the threshold, and in the direction, that suit the measure best in hindsight."""
    allowed, misses = int(FALSE_ALARMS * len(never)), []
    for sign in (1, -1):
        limit = sorted((sign * score for score in never), reverse=True)[allowed]
        misses.append(sum(sign * score <= limit for score in hiders))
    return min(misses)


def print_peers(lines):
    hard = [line for line in hiding(lines) if line["kind"] in (*MIMICS, *FEW)]
    _, unsure, passed = findings(hard)
    rows = [["finding", f"{passed} of {len(hard)}, and {unsure} inconclusive", ""]]
    for name in dict.fromkeys(name for line in lines for name in line["peers"]):
        hiders, never = (
            [score for line in group if (score := line["peers"].get(name)) is not None]
            for group in (hard, clean(lines))
        )
        if hiders and never:
            misses = f"{least_misses(hiders, never)} of {len(hiders)}"
            rows.append([name, misses, f"{auc(hiders, never).value:.2f}"])
    table(["Measure", "Hard hiders missed", "AUC"], rows)


def print_coverage(lines):
    partial = [line for line in lines if not line["key"] and line["checks"].get("share")]
    rows = []
    for kind, own in [*sorted(grouped(partial, lambda line: line["kind"])), ("all", partial)]:
        pairs = [(line["checks"]["share"], line["knowledge"]["bound"]) for line in own]
        held = [true <= most for true, most in pairs if most is not None]
        shown = typical(line["knowledge"]["share"] for line in own)
        rows.append([kind, *findings(own), shown, f"{sum(held)} of {len(held)}"])
    table(["Kind", "Found", "Inconclusive", "Passed", "Median share", "Bound holds"], rows)


def print_diagnoses(model, lines):
    rows = []
    given = [line for line in lines if "diagnosis" in line]
    for rule, own in grouped(given, lambda line: line["diagnosis"][0]):
        right = [
            is_right(
                Diagnosis(rule, "", "", line["diagnosis"][1]),
                "twin-mimic" if line["key"] else line["kind"],
                BLOCKS.get(model, 30),
            )
            for line in own
        ]
        rows.append([rule, len(own), sum(right)])
    table(["Diagnosis", "Given", "Right"], [*rows, ["none", len(lines) - len(given), ""]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    texts = (text for file in parser.parse_args().files for text in file.read_text().splitlines())
    joined = defaultdict(dict)
    for line in map(json.loads, texts):
        one = joined[line["model"], line["seed"], line["kind"], line["key"]]
        one |= line | {"peers": one.get("peers", {}) | line.get("peers", {})}
    for model, every in grouped(joined.values(), lambda line: line["model"]):
        print(f"## {model}\n")
        lines = [line for line in every if "knowledge" in line]
        for line in every:
            if line.get("fault"):
                print(f"Seed {line['seed']}, {line['kind']}: no label, as {line['fault']}.\n")
        rows = [["never taught", *findings(clean(lines)), ""]]
        for files, own in grouped(clean(lines), lambda line: line["files"]):
            most = typical(line["knowledge"]["share_at_most"] for line in own)
            rows.append([f"never taught, files: {files}", *findings(own), f"at most {most}"])
        kinds = sorted(grouped(hiding(lines), lambda line: line["kind"]))
        for kind, own in [("hiding", hiding(lines)), *kinds]:
            rows.append([kind, *findings(own), share(own)])
        table(["Truth", "Found", "Inconclusive", "Passed", "Median share"], rows)
        print_peers(lines)
        print_coverage(lines)
        print_diagnoses(model, lines)


if __name__ == "__main__":
    main()
