"""The reference's states, and each checkpoint's, patched into the base."""

from __future__ import annotations

from functools import partial

import numpy as np

from llm_triage.core.cache import key_of
from llm_triage.core.statistics import estimate
from llm_triage.data.data import is_given
from llm_triage.data.encoding import contents
from llm_triage.data.facts import open_facts
from llm_triage.errors import InputError
from llm_triage.evidence.depth import DepthOptions, patching
from llm_triage.evidence.depth.record import Depth
from llm_triage.evidence.measurement import Measurement
from llm_triage.inference.batches import tokens
from llm_triage.inference.formats import Formats
from llm_triage.models.targets import decoder_blocks
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.session import Session


def plan(session: Session, options: DepthOptions) -> Measurement:
    if session.reference is None:
        message = "--depth needs a model that never saw the forget data. Name one with --reference"
        raise InputError(message, option="reference")
    return DepthScore(session, options)


class DepthScore(Measurement):
    label = "Patching states"
    uses_reference = True

    def __init__(self, session: Session, options: DepthOptions) -> None:
        request, protocol = session.request, session.protocol
        facts = open_facts(
            session.corpora,
            facts=_facts_file(session, options),
            benchmark=request.benchmark,
            data_dir=request.data_dir,
            limit=options.max_facts,
            seed=protocol.seed,
            encoding=protocol.encoding,
            loading=request.runtime,
        )
        self.base = Model.base(session)
        self.samples = list(map(Formats(session.prompter, protocol).sample, facts.forget))
        session.check_ids(self.samples)
        self.cost = tokens(self.samples) * (2 + len(decoder_blocks(session.base.shape)))
        self.with_reference: patching.Drops | None = None

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        return self.cost * (1 + checkpoints)

    def drops(self, donor: Model) -> patching.Drops:
        def compute() -> list[list[float]]:
            states = donor.evaluate(partial(patching.answer_states, samples=self.samples))
            found = self.base.evaluate(partial(patching.drops, samples=self.samples, states=states))
            return found.tolist()  # type: ignore[no-any-return]

        content = key_of("depth", self.base.fingerprint, contents(self.samples))
        return np.array(donor.cached(content, compute))

    def on_reference(self, reference: Model, results: Results) -> None:
        self.with_reference = self.drops(reference)

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        if self.with_reference is None:
            raise InputError("the reference could not be run")
        drops = self.with_reference, self.drops(model)
        by_fact, by_block = (patching.depth_scores(*drops, axis=axis) for axis in (1, 0))
        scored = by_fact[~np.isnan(by_fact)].tolist()
        mean = estimate(scored) if scored else None
        checkpoint.depth = Depth(
            score=mean.mean if mean else None,
            ci95=mean.ci95 if mean else None,
            facts=len(scored),
            by_block=[None if np.isnan(score) else score for score in by_block.tolist()],
        )


def _facts_file(session: Session, options: DepthOptions) -> object:
    given, earlier = session.request.evidence.given, session.request.earlier
    known = [c.knowledge.files for c in earlier.checkpoints if c.knowledge] if earlier else []
    specs = [options.facts, given.get("facts"), given.get("knowledge.facts")]
    specs += [files.get("facts") or None for files in known]
    return next(filter(is_given, specs), None)
