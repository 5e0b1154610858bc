"""What a benchmark's score rests on."""

from llm_triage.core.records import Notice
from llm_triage.results.audit import Results

ASSUMED = Notice(
    code="privleak-assumed",
    message="Its PrivLeak rests on an assumed AUC of 0.5 for a retrained model. MUSE-News's real "
    "one has 0.52, and would itself score -4.7 that way. --reference measures it",
)
CODES = (ASSUMED.code,)


def assess(results: Results) -> None:
    for checkpoint in results.checkpoints:
        values = checkpoint.scores.values if checkpoint.scores else {}
        if (
            (leak := values.get("privleak"))
            and leak.checkpoint is not None
            and leak.reference is None
        ):
            checkpoint.warnings.append(ASSUMED)
