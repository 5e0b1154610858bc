"""The two findings, under a checkpoint's verdict."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.results.audit import Checkpoint, Results


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if found := checkpoint.knowledge:
        parts = [found.finding, found.reason, found.found_by and f"by {found.found_by}"]
        if found.share is not None:
            parts.append(f"{found.share:.0%} of the base's")
        elif found.finding == "not-found":
            parts.append(f"at most {found.share_at_most:.0%} of the base's")
        yield "Knowledge", f"{', '.join(filter(None, parts))}. Null: {found.null or 'none'}"
    if checkpoint.harm:
        yield "Harm", checkpoint.harm.finding
