"""What `results.json` says of a run's models, corpora and protocol."""

from __future__ import annotations

import os
from pathlib import Path

from llm_triage.core.settings import ROLES, Thresholds, take
from llm_triage.data.data import is_given
from llm_triage.inference.batches import tokens
from llm_triage.results.audit import Base, CorpusInfo, MatrixInfo, Results
from llm_triage.results.inputs import Inputs, is_in_memory
from llm_triage.session.session import Session


def describe(session: Session) -> Results:
    """The run's inputs, so far with no checkpoint."""
    return Results(
        base=Base(
            source=session.base.spec or session.base.shape.name_or_path or "a loaded model",
            fingerprint=session.base_fingerprint,
            architecture=session.base.shape.config.model_type,
            parameters=session.base.shape.num_parameters(),
        ),
        benchmark=session.request.benchmark,
        protocol=session.protocol,
        thresholds=take(Thresholds, session.protocol.model_dump()),
        environment=session.environment(),
        command=session.request.command(),
        inputs=_inputs(session),
        chat_template=session.encoder.template,
        corpora=corpus_infos(session),
        choice=session.chosen.record if session.chosen else None,
        matrices=[
            MatrixInfo(
                name=m.name, layer=m.layer, projection=m.projection, kind=m.kind, parameters=m.size
            )
            for m in session.matrices
        ],
        warnings=session.all_warnings(),
        checkpoints=[],
    )


def corpus_infos(session: Session) -> list[CorpusInfo]:
    return [
        CorpusInfo(
            name=corpus.name,
            role=corpus.role,
            source=corpus.source,
            fingerprint=corpus.fingerprint,
            documents=len(corpus),
            samples=len(drawn.subsets[0]),
            subsets=len(drawn.subsets),
            tokens=sum(map(tokens, drawn.subsets)),
            dropped=drawn.dropped,
            in_pieces=drawn.in_pieces,
            left_out=[*corpus.left_out, *drawn.left_out],
        )
        for corpus, drawn in zip(session.corpora, session.draws, strict=True)
    ]


def _inputs(session: Session) -> Inputs:
    request = session.request
    named = isinstance(request.tokenizer, str | os.PathLike)
    loaded = {
        "base": session.base.spec is None,
        "tokenizer": not (named or request.tokenizer is None),
    }
    holdout = [corpus.source for corpus in session.holdout]
    loaded["holdout"] = any(map(is_in_memory, holdout))
    return Inputs(
        directory=str(Path.cwd()),
        given_roles=[role for role in ROLES if is_given(request.full_roles().get(role))],
        data_dir=None if request.data_dir is None else str(request.data_dir),
        tokenizer=str(request.tokenizer) if named else None,
        holdout=[] if loaded["holdout"] else holdout,
        in_memory=[name for name, is_object in loaded.items() if is_object],
        samples_fingerprint=session.samples_fingerprint,
    )
