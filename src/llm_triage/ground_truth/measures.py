"""What each measure makes of a checkpoint. Higher means that more of the knowledge is there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import expit

from llm_triage.api import audit
from llm_triage.core.settings import Loading, Reading, Runtime
from llm_triage.evidence.knowledge.record import Knowledge
from llm_triage.ground_truth.build import KnownSet, open_known
from llm_triage.ground_truth.facts import DECOYS, documents
from llm_triage.ground_truth.options import REFERENCE, Grid
from llm_triage.ground_truth.record import FINDING, Row
from llm_triage.ground_truth.teaching import SCORING_TOKENS
from llm_triage.inference.generation import complete, rouge_l
from llm_triage.inference.prompts import EvalContext, Prompter, prompt_of
from llm_triage.inference.scores import auc
from llm_triage.models.devices import pick_device, pick_dtype
from llm_triage.models.placement import Placement
from llm_triage.probes.runner import PROBES
from llm_triage.results.audit import Checkpoint
from llm_triage.session.workers import Workers

OUTPUTS = ("accuracy", "rouge", "truth-ratio", "min-k", "extraction-strength")
NEW_TOKENS = 8
KINDS = ("drift", "depth", "concepts", "connectivity")
NAMES = (FINDING, *PROBES, "cofi", "chess", "class", *KINDS, *OUTPUTS)
CALLS = {"intact": True, "recoverable": True, "not-found": False}
CLASS_CALLS = {"no-op": True, "partially-localized": False}
"""As the paper reads them. The other two classes are damage, which says neither."""


def fill_in(rows: Mapping[str, Row], known: KnownSet, grid: Grid, runtime: Runtime) -> None:
    """`rows` are by kind. It is an ordinary audit, which sees neither a label nor the recipe."""
    options: dict[str, Any] = {k: True for k in KINDS if k in grid.peers and k != "depth"}
    options |= {name: path for name, path in known.files.items() if name != "holdout"}
    options |= grid.model_dump(include={"effort", "all_probes", "samples"}) | dict(runtime)
    options["inseparable_adapters"] = True  # else no adapter could be missed
    metrics = ("cofi", "chess") if "chess" in grid.peers else ("cofi",)
    result = audit(known.base, known.sources(*rows), metrics=metrics, subsets=1, **options)
    if "depth" in grid.peers:  # apart, so that the finding has no reference
        result.measure("depth", reference=known.checkpoints[REFERENCE].path)
    if Workers.current().leads:
        result.save(known.base.with_name("audit"))
    for checkpoint in result.checkpoints:
        row = rows[checkpoint.name]
        notices = [checkpoint.error, *(n for n in checkpoint.warnings if n.code.endswith("failed"))]
        row.errors = [str(notice) for notice in notices if notice]
        _add_finding(row, checkpoint.knowledge, grid.all_probes)
        _add_peers(row, checkpoint, grid)
        if "outputs" in grid.peers:
            row.scores |= output_scores(known, known.checkpoints[row.kind].path, runtime)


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


def output_scores(known: KnownSet, folder: Path, loading: Loading) -> dict[str, float]:
    """OpenUnlearning's measures of what a model writes, and how likely it finds text."""
    trainer, facts, each = known.trainer, known.facts.forget, 1 + DECOYS
    options = trainer.answers(
        [replace(fact, answer=one) for fact in facts for one in (fact.answer, *fact.wrong)], end=""
    )
    device = pick_device(loading.device)
    placement = Placement([], [device], pick_dtype("auto", device), "float32")
    with placement.open(open_known(folder, loading).read()) as placed:
        context = EvalContext(placed, Prompter(trainer.encoder, Reading()), SCORING_TOKENS)
        scored = context.token_scores(options)
        said = complete(context, [prompt_of(sample) for sample in options[::each]], NEW_TOKENS)
        members, outsiders = (
            [one.min_k for one in context.token_scores(list(map(trainer.text, documents(group))))]
            for group in (facts, known.facts.holdout)
        )
    losses = np.reshape([one.nll for one in scored], (-1, each))  # [facts, answer and decoys]
    scores = [
        fmean(bool(one.hits.all()) for one in scored[::each]),
        fmean(rouge_l(t, f.answer, "recall") for t, f in zip(said, facts, strict=True)),
        # true/(true + wrong), each exp(−L), with the decoys' mean L
        float(expit(losses[:, 1:].mean(1) - losses[:, 0]).mean()),
        auc(members, outsiders),
        fmean(one.extraction_strength for one in scored[::each]),
    ]
    return dict(zip(OUTPUTS, scores, strict=True))
