"""The models and data sets that a study would download, for `fetch`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from llm_triage.core.settings import ROLES, Loading, take
from llm_triage.evidence.kind import Need
from llm_triage.pipeline.fetch import needs_of
from llm_triage.studies.grid import variants
from llm_triage.studies.reader import ModelSection, Study, StudyOptions, read_study
from llm_triage.studies.values import build


def study_needs(file: Path, options: Mapping[str, Any]) -> tuple[list[Need], Loading]:
    given = take(StudyOptions, options)
    study = read_study(file, given)
    models = study.chosen(given.model)
    needs = [need for model in models for need in _needs(study, model)]
    return needs, build(Loading, models[0].runtime)


def _needs(study: Study, model: ModelSection) -> Iterator[Need]:
    """Those of the commands that the study stands for."""
    data = {"benchmark": study.data.benchmark, "data_dir": study.data.data_dir}
    roles = {role: getattr(study.data, role) for role in ROLES}
    start = {"base": model.source, "tokenizer": model.tokenizer}
    yield from needs_of("audit", start | data | roles | dict(model.selection().given))
    yield from (Need("checkpoint", source) for _, source in model.checkpoints)
    if model.finetune and model.finetune.get("data"):
        yield from needs_of("finetune", {"data": list(model.finetune["data"])})
    retain = study.data.retain or (None if study.data.benchmark_retains else roles["adjacent"])
    for variant in variants(study, model):
        own = {"method": variant.line.method, "forget": roles["forget"], "retain": retain}
        yield from needs_of("unlearn", data | variant.options | own)
