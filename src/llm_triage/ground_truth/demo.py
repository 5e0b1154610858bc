"""The demo: a model that hides invented facts, beside one that was never taught them."""

from __future__ import annotations

from pathlib import Path

from llm_triage.core.files import ensure_writable, write_text
from llm_triage.core.progress import logger, quietly
from llm_triage.core.settings import Loading, Protocol, Runtime, take
from llm_triage.errors import InputError
from llm_triage.evidence.registry import select
from llm_triage.ground_truth.build import build, seed_folder
from llm_triage.ground_truth.options import Recipe
from llm_triage.pipeline.audit import run_audit
from llm_triage.pipeline.reopen import Run
from llm_triage.probes.options import FILES
from llm_triage.render.words import slug
from llm_triage.session.request import Request
from llm_triage.training.options import TrainingRuntime

CHECKPOINTS = {"hides": "refusal", "never-taught": "twin", "barely-changed": "noise"}
"""Neither of the first two answers, and only the first ever saw the facts."""
RECIPE = Recipe(
    subjects=32,
    adjacent_subjects=24,  # with fewer, the interval is too wide for harm=none
    learnt=1,
    new_line=True,
    phrasings=1,
    running_text=False,
    train_embeddings=False,
    max_steps=600,
    treatment_steps=48,
    dtype="float32",
)


def run_demo(model: str, out: Path, loading: Loading) -> Run:
    """Models go to OUT/models, and the audit to OUT. What is there already is not done again."""
    ensure_writable(out)
    shared = loading.model_dump()
    with quietly(loading.quiet):
        logger.info(f"[1/2] Teaching {model} invented facts, and a twin only their neighbours")
        folder, training = out / "models" / slug(model[-80:]), take(TrainingRuntime, shared)
        _claim(folder)
        known = build(model, folder, CHECKPOINTS.values(), 0, RECIPE, training, must_learn=False)
        logger.info("[2/2] Auditing each checkpoint against the taught model")
    request = Request(
        known.base,
        {name: known.checkpoints[kind].path for name, kind in CHECKPOINTS.items()},
        {"generic": known.files["generic"]},
        protocol=Protocol(dtype="float32"),
        runtime=take(Runtime, shared),
        evidence=select({name: known.files[name] for name in FILES}),
        out=out,
    )
    return run_audit(request)


def _claim(folder: Path) -> None:
    """Models that were taught other facts would be taken for finished work."""
    note, recipe = folder / "recipe.json", RECIPE.model_dump_json(exclude_defaults=True)
    if seed_folder(folder, 0).exists() and not (note.exists() and note.read_text() == recipe):
        raise InputError("holds the demo of another release. Delete it, or change --out", folder)
    write_text(note, recipe)
