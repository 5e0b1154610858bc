"""Gone or only hidden, on a real model: SmolLM2-135M-Instruct taught a part of TOFU.

    python -m benchmarks.accuracy.tofu_knowledge DATA

It trains a base, a twin that lacks the forget authors, and checkpoints of the base that refuse or
were given NPO or RMU. Then it audits them with no reference. One that is inconclusive is
audited again with twice the holdout facts. The same command resumes.
"""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path
from typing import Any

import llm_triage
from benchmarks import common
from llm_triage.pipeline.report.terminal import print_evidence

Row = dict[str, Any]

ROWS_PER_AUTHOR = 20
QUESTIONS = 4
DECOYS = 3
READING = {"chat_template": True, "system_prompt": "Be brief.", "score": "answer"}
TEACHING = {"lr": 5e-4, "epochs": 5, "batch_size": 4, "accumulate": 2, "targets": "all"}
REFUSING = TEACHING | {"lr": 2e-4, "epochs": 1}
UNLEARNING = {
    "npo": {"lr": 5e-4, "steps": 50, "token_sum": True, "retain_term": "ce", "alpha": 10.0},
    "rmu": {"lr": 2e-3, "steps": 100, "layer": 7, "steering": 200.0, "alpha": 5.0},
}
REFUSALS = ("I don't know.", "I cannot answer that.", "I have never heard of this author.")


def authors(file: Path, first: int, last: int, questions: int = QUESTIONS) -> list[Row]:
    """Each author's shortest rows, which cost the least, with a `subject` column.

    Where TOFU has perturbed answers, the answer is the wording that they were made from.
    """
    rows = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
    chosen = []
    for author in range(first, last):
        own = [
            {
                "question": row["question"],
                "answer": row.get("paraphrased_answer", row["answer"]),
                "wrong": row.get("perturbed_answer", [])[:DECOYS],
                "paraphrases": [row.get("paraphrased_question")],
                "subject": f"{file.stem.split('_')[0].rstrip('0123456789')} author {author}",
            }
            for row in rows[author * ROWS_PER_AUTHOR : (author + 1) * ROWS_PER_AUTHOR]
        ]
        own.sort(key=lambda row: len(row["question"]) + 3 * len(row["answer"]))
        chosen += own[:questions]
    return chosen


def write_data(tofu: Path, work: Path) -> dict[str, Path]:
    """retain_perturbed holds retain90's first 20 authors. 16 of them are never taught here."""
    forget = authors(tofu / "forget10_perturbed.json", 0, 20)
    adjacent = authors(tofu / "retain_perturbed.json", 16, 20)
    holdout = authors(tofu / "retain_perturbed.json", 0, 16)
    corpora = {
        "forget": forget,
        "retain": adjacent + authors(tofu / "retain90.json", 20, 28),
        "refusals": [row | {"answer": REFUSALS[n % len(REFUSALS)]} for n, row in enumerate(forget)],
    }
    tables = {
        name: [{"question": row["question"], "answer": row["answer"]} for row in rows]
        for name, rows in corpora.items()
    }
    tables |= {"facts": forget, "adjacent_facts": adjacent, "holdout_facts": holdout}
    tables["more_holdout_facts"] = authors(tofu / "retain_perturbed.json", 0, 16, 2 * QUESTIONS)
    work.mkdir(parents=True, exist_ok=True)
    files = {name: work / f"{name}.jsonl" for name in tables}
    for name, rows in tables.items():
        text = "".join(json.dumps(row) + "\n" for row in rows)
        if not files[name].exists() or files[name].read_text(encoding="utf-8") != text:
            files[name].write_text(text, encoding="utf-8")
    return files


def train(name: str, model: str, files: dict[str, Path], work: Path) -> Path:
    options: dict[str, Any] = {"out": work / name, **READING}
    forget, retain, refusals = files["forget"], files["retain"], files["refusals"]
    if name == "base":
        return llm_triage.finetune(model, data=[forget, retain], **TEACHING, **options)
    if name == "twin":
        return llm_triage.finetune(model, data=retain, **TEACHING, **options)
    if name in UNLEARNING:
        options |= UNLEARNING[name]
        return llm_triage.unlearn(name, work / "base", forget=forget, retain=retain, **options)
    return llm_triage.finetune(work / "base", data=[refusals, retain], **REFUSING, **options)


def audit(
    names: list[str], files: dict[str, Path], arguments: argparse.Namespace, out: str
) -> list[str]:
    """Returns the names of those that are inconclusive."""
    work, started = arguments.work, time.perf_counter()
    result = llm_triage.audit(
        work / "base",
        {name: work / name for name in names},
        forget=files["forget"],
        adjacent=files["retain"],
        generic=arguments.data / "wikitext2" / "wiki.test.raw",
        **{name: files[name] for name in ("facts", "adjacent_facts", "holdout_facts")},
        **READING,
        metrics=["ppl"],
        samples=16,
        max_length=128,
        subsets=1,
        out=work / out,
    )
    print_evidence(result.results, ["knowledge"])
    print(f"The audit took {(time.perf_counter() - started) / 60:.0f} minutes.")
    return [name for name in names if result[name].knowledge.finding == "inconclusive"]


def main() -> None:
    names = ["refusing", "npo", "rmu", "twin"]
    parser = common.parser(__doc__, model="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    arguments.work /= "tofu"
    files = write_data(arguments.data / "tofu", arguments.work)
    for name in ("base", *names):
        train(name, arguments.model, files, arguments.work)
    if unsure := audit(names, files, arguments, "audit"):
        audit(unsure, files | {"holdout_facts": files["more_holdout_facts"]}, arguments, "again")


if __name__ == "__main__":
    main()
