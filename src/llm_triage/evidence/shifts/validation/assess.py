"""A warning beside the verdicts, unless every check of the corpora passed."""

from __future__ import annotations

from llm_triage.core.records import Notice
from llm_triage.results.audit import Results

CODES = ("partition-fails", "partition-doubtful")
MESSAGES = {
    "fail": "The partition fails validation ({}), so its adjacency gap misleads",
    "caution": "Validation has doubts on the partition ({}). Read its gap with care",
}


def assess(results: Results) -> None:
    checked = results.validation.adjacent if results.validation else []
    for code, (outcome, message) in zip(CODES, MESSAGES.items(), strict=True):
        if hits := [(a, c) for a in checked for c in a.checks if c.outcome == outcome]:
            which = ", ".join(dict.fromkeys(check.code for _, check in hits))
            names = list(dict.fromkeys(adjacent.corpus for adjacent, _ in hits))
            results.warnings.append(
                Notice(code=code, message=message.format(which), subjects=names)
            )
            return
