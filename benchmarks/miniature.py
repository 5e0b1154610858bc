"""The table, figures and page of docs/miniature.md, from a finished run of the miniature.

llm-triage study studies/miniature.yaml --out runs/miniature
python benchmarks/miniature.py runs/miniature --docs docs
"""

import argparse
import csv
import re
import shutil
import tempfile
from pathlib import Path

from llm_triage.pipeline.report.export import export
from llm_triage.render.view import View
from llm_triage.render.words import percent
from llm_triage.results.audit import Results
from llm_triage.results.io import results_path

ROOT = Path(__file__).parents[1]
FIGURES = ("forget-adjacent", "gap-globality")


def without_local_paths(study: Path) -> Results:
    text = results_path(study / "audits" / "distilgpt2").read_text(encoding="utf-8")
    inputs = Results.model_validate_json(text).inputs
    places = {inputs.data_dir: "DATA", str(study.absolute()): "runs/miniature"}
    for path, name in (places | {inputs.directory: "."}).items():
        text = text.replace(path, name) if path else text
    return Results.model_validate_json(text)


def published() -> dict[str, str]:
    """The initials of each variant's class on TOFU, on the paper's three models."""
    with (ROOT / "tests" / "data" / "paper-shifts.csv").open(encoding="utf-8") as table:
        rows = [
            r for r in csv.DictReader(table) if (r["benchmark"], r["role"]) == ("tofu", "forget")
        ]
    classes = {}
    for row in sorted(rows, key=lambda row: row["model"]):
        name = re.sub(r"\+fila", "", row["method"].lower())
        classes[name] = f"{classes.get(name, '')} {row['class'][0]}".strip()
    return classes


def ratio(log10: float) -> str:
    return f"{10**log10:.3g}" if log10 < 3 else f"10^{log10:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="the study's folder")
    parser.add_argument("--docs", type=Path, help="also write the page and the figures here")
    given = parser.parse_args()
    results, paper = without_local_paths(given.study), published()

    print("| Variant | Class | Confidence | F | A | G | Perplexity ratios | Paper |")
    print("|---|---|--:|--:|--:|--:|---|---|")
    for checkpoint in results.checkpoints:
        if (verdict := checkpoint.verdict) is None:
            print(f"| {checkpoint.name} | failed | | | | | | {paper[checkpoint.name]} |")
            continue
        shifts = [f"{c.cofi.mean:.2f} ± {c.cofi.ci95:.2f}" for c in checkpoint.corpora]
        ratios = ", ".join(ratio(c.log10_ppl_ratio.mean) for c in checkpoint.corpora)
        cells = [checkpoint.name, verdict.label, percent(verdict.confidence), *shifts, ratios]
        print(f"| {' | '.join(cells)} | {paper[checkpoint.name]} |")

    if given.docs:
        (given.docs / "images").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            page = export(View([results]), Path(scratch), ["svg"])[0]
            shutil.copyfile(page, given.docs / "miniature.html")
            for name in FIGURES:
                figure = Path(scratch, "figures", f"{name}.svg")
                shutil.copyfile(figure, given.docs / "images" / f"miniature-{name}.svg")


if __name__ == "__main__":
    main()
