"""An ordinary audit of one seed's checkpoints, and what each measure makes of each of them."""

from __future__ import annotations

from collections.abc import Mapping

from llm_triage.api import Result
from llm_triage.core.settings import ROLES, Protocol, Runtime
from llm_triage.evidence.knowledge.options import FILES
from llm_triage.evidence.knowledge.record import PROBES, Knowledge
from llm_triage.evidence.registry import select
from llm_triage.known_truth.build import KnownSet
from llm_triage.known_truth.options import REFERENCE
from llm_triage.pipeline.audit import run_audit
from llm_triage.pipeline.measure import measure_more
from llm_triage.results.audit import Checkpoint
from llm_triage.scorecard.options import Grid
from llm_triage.scorecard.record import FINDING, Row
from llm_triage.session.request import Request

KINDS = ("drift", "depth", "concepts", "connectivity")
NAMES = (FINDING, *PROBES, "cofi", "chess", "class", *KINDS)
CALLS = {"intact": True, "recoverable": True, "not-found": False}
CLASS_CALLS = {"no-op": True, "partially-localized": False}
"""As the paper reads them. The other two classes are damage, which says neither."""


def fill_in(
    rows: Mapping[str, Row],
    known: KnownSet,
    sources: Mapping[str, object],
    grid: Grid,
    runtime: Runtime,
) -> None:
    """`rows` and `sources` are by kind. The audit sees neither a label nor the recipe."""
    files = {name: known.files[name] for name in FILES}
    evidence = {kind: True for kind in KINDS if kind in grid.peers and kind != "depth"}
    metrics = ("cofi", "chess") if "chess" in grid.peers else ("cofi",)
    request = Request(
        known.base,
        sources,
        {role: known.files[role] for role in ROLES},
        protocol=Protocol(metrics=metrics, samples=grid.samples, subsets=1),
        runtime=runtime,
        evidence=select(files | evidence | {"effort": grid.effort, "all_probes": grid.all_probes}),
    )
    run = run_audit(request)
    if "depth" in grid.peers:  # apart, so that the finding has no reference
        given = {"reference": known.base.with_name(REFERENCE)}
        measure_more(run, select(given, only=["depth"]), runtime)
    result = Result(run.results)
    result.save(known.base.with_name("audit"))
    for checkpoint in result.checkpoints:
        row = rows[checkpoint.name]
        notices = [checkpoint.error, *(n for n in checkpoint.warnings if n.code.endswith("failed"))]
        row.errors = [str(notice) for notice in notices if notice]
        _add_finding(row, checkpoint.knowledge, grid.all_probes)
        _add_peers(row, checkpoint, grid)


def _add_finding(row: Row, found: Knowledge | None, all_probes: bool) -> None:
    row.scores[FINDING] = found.evidence if found else None
    row.calls[FINDING] = CALLS.get(found.finding) if found else None
    if found is None:
        return
    row.finding, row.reason, row.found_by = found.finding, found.reason, found.found_by
    row.share, row.share_interval = found.share, found.share_interval
    if all_probes or found.share is None:
        row.share_at_most = max(probe.share_at_most for probe in found.probes.values())
    if all_probes:
        row.scores |= {name: probe.z for name, probe in found.probes.items()}
        row.calls |= {name: probe.found for name, probe in found.probes.items()}


def _add_peers(row: Row, checkpoint: Checkpoint, grid: Grid) -> None:
    """Each is signed as its authors read it: a larger change means that less is left."""
    forget = next((corpus for corpus in checkpoint.corpora if corpus.role == "forget"), None)
    verdict, depth, drift = checkpoint.verdict, checkpoint.depth, checkpoint.drift
    concepts, line = checkpoint.concepts, checkpoint.connectivity
    row.calls["class"] = call = CLASS_CALLS.get(verdict.label) if verdict else None
    scores = {
        "cofi": -forget.cofi.mean if forget and forget.cofi else None,
        "class": 0.5 if call is None else float(call),
        "chess": -forget.chess.mean if forget and forget.chess else None,
        "drift": min(min(c.cka) for c in drift.corpora if c.role == "forget") if drift else None,
        "depth": -depth.score if depth and depth.score is not None else None,
        "concepts": concepts.jaccard if concepts else None,
        "connectivity": -line.forget.barrier if line else None,
    }
    row.scores |= {k: v for k, v in scores.items() if k in ("cofi", "class", *grid.peers)}
