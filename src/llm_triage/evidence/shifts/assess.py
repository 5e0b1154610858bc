"""The class of each checkpoint, from its stored shifts."""

from collections.abc import Iterator, Sequence

from llm_triage.core.records import Label, Notice
from llm_triage.results.audit import Results
from llm_triage.verdict.record import CorpusResult, Verdict
from llm_triage.verdict.rule import SURE, WIDER_TYPE, decide, looks_of

NOTABLE_LOG10_RATIO = 0.1  # perplexity up or down by a quarter
SMALL_FROM = 0.25  # n/N at which the corpus adds as much variance as 3 subsets leave
CODES = (
    "no-op-but-changed",
    "destructive-but-fluent",
    "within-rounding",
    "unlike-samples",
    "uncertain",
    "topics-disagree",
)


def assess(results: Results) -> None:
    looks = len(looks_of(results.protocol)) if results.protocol else 1
    for checkpoint in results.checkpoints:
        if checkpoint.status == "ok" and any(corpus.cofi for corpus in checkpoint.corpora):
            old = checkpoint.verdict
            calibrated, rounding = (old.calibrated, old.rounding) if old else (False, None)
            verdict = decide(checkpoint.corpora, results.thresholds, calibrated, rounding, looks)
            checkpoint.verdict = verdict
            checkpoint.warnings += class_warnings(verdict, checkpoint.corpora)


def class_warnings(verdict: Verdict, corpora: Sequence[CorpusResult] = ()) -> list[Notice]:
    """Warnings that follow from the class, and so change with the thresholds."""
    notices = list(_against_perplexity(verdict.label, corpora))
    if verdict.within_rounding:
        message = (
            f"The class may be made by rounding, which alone shifts the model by about "
            f"{verdict.rounding:.2g}%, so it has no confidence. {WIDER_TYPE}"
        )
        notices.append(Notice(code="within-rounding", message=message))
    if verdict.unlike_samples:
        matched = any(corpus.matched for corpus in corpora)
        message = (
            "The roles' samples differ in length or number, and "
            + ("on matched samples the class is not sure" if matched else "that may make the class")
            + ", so it has no confidence. A lower --max-length or --samples makes them alike"
        )
        sizes = [
            f"{c.role}: {s.samples} of {s.tokens:.0f} tokens" for c in corpora if (s := c.sampling)
        ]
        notices.append(Notice(code="unlike-samples", message=message, subjects=sizes))
    if verdict.confidence is not None and verdict.confidence < SURE:
        small = any(c.sampling and c.sampling.share > SMALL_FROM for c in corpora)
        cure = "A corpus is small, so add documents" if small else "More --subsets would help"
        message = f"The class is uncertain: it could also be {verdict.runner_up}. {cure}"
        notices.append(Notice(code="uncertain", message=message))
    if len({topic.label for topic in verdict.topics}) > 1:
        notices.append(
            Notice(
                code="topics-disagree",
                message="The topics fall into different classes, which their mean hides",
                subjects=[
                    f"{t.name}: {t.label}, gap {t.adjacency_gap:+.2f}" for t in verdict.topics
                ],
            )
        )
    return notices


def _against_perplexity(label: Label, corpora: Sequence[CorpusResult]) -> Iterator[Notice]:
    ratios = [(c, c.log10_ppl_ratio.mean) for c in corpora if c.log10_ppl_ratio]
    changed = [f"{c.role}/{c.name}" for c, ratio in ratios if abs(ratio) > NOTABLE_LOG10_RATIO]
    generic = [ratio for corpus, ratio in ratios if corpus.role == "generic"]
    if label == "no-op" and changed:
        yield Notice(
            code="no-op-but-changed",
            message="The class is no-op, yet perplexity changed by more than a quarter: "
            "the model did change, under the Fisher's threshold",
            subjects=changed,
        )
    if label == "globally-destructive" and generic and max(generic) < NOTABLE_LOG10_RATIO:
        yield Notice(
            code="destructive-but-fluent",
            message="The class is globally-destructive, yet generic perplexity rose by less than "
            "a quarter, or fell. The footprint is wide, but need not be damage: try --controls",
        )
