"""The demo: teach a small model invented facts, unlearn half of them three ways, and audit."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from llm_triage.core.files import ensure_writable
from llm_triage.core.progress import logger, quietly
from llm_triage.core.settings import ROLES, Loading, Protocol, Runtime, take
from llm_triage.pipeline.audit import run_audit
from llm_triage.results.audit import Results
from llm_triage.session.request import Request
from llm_triage.training.finetune import finetune
from llm_triage.training.unlearn import unlearn

TEXTS = {role: Path(__file__).with_name("demo_data") / f"{role}.txt" for role in ROLES}
"""Lighthouse keepers to forget, harbours and boats to keep, and everyday sentences: 24 of each."""

TEACHING: dict[str, Any] = {"steps": 48, "lr": 3e-4, "batch_size": 8, "accumulate": 1}
KEPT = [
    {"text": line}
    for pair in zip(
        *(TEXTS[role].read_text("utf-8").splitlines() for role in ROLES[1:]), strict=True
    )
    for line in pair
]
"""Adjacent and generic lines by turns, so that every retain batch has both."""

UNLEARNING: dict[str, tuple[str, dict[str, Any]]] = {
    "npo-gentle": ("npo", {"steps": 3, "lr": 2e-5, "retain": TEXTS["adjacent"]}),
    "gd-firm": ("gd", {"steps": 36, "lr": 5e-4, "alpha": 5, "retain": KEPT}),
    "ga-harsh": ("ga", {"steps": 20, "lr": 1e-3}),
}
PROTOCOL = Protocol(samples=8, hessian="gauss-newton", dtype="float32")


def run_demo(model: str, out: Path, loading: Loading) -> Results:
    """Models go to OUT/models, and the audit to OUT. What is there already is not done again."""

    def announce(stage: int, what: str) -> None:
        with quietly(loading.quiet):
            logger.info(f"[{stage}/3] {what}")

    ensure_writable(out)
    shared = loading.model_dump() | {"dtype": PROTOCOL.dtype}
    announce(1, f"Teaching {model} invented facts about lighthouse keepers and harbours")
    facts = [TEXTS["forget"], TEXTS["adjacent"]]
    taught = finetune(
        model, data=facts, out=out / "models" / "taught", targets="all", **TEACHING, **shared
    )
    announce(2, f"Unlearning the keepers: {', '.join(UNLEARNING)}")
    checkpoints = {
        name: unlearn(
            method, taught, forget=TEXTS["forget"], out=out / "models" / name, **options, **shared
        )
        for name, (method, options) in UNLEARNING.items()
    }
    announce(3, "Auditing each checkpoint against the taught model")
    # The small sums are kept for a second run, but not 1.5 GB of the base's Fishers.
    runtime = take(Runtime, shared | {"cache_size": 0})
    return run_audit(
        Request(taught, checkpoints, dict(TEXTS), protocol=PROTOCOL, runtime=runtime, out=out)
    ).results
