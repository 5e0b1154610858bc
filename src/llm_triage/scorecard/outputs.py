"""The peers' measures of what a model writes and how likely it finds text, on the invented facts.

They are OpenUnlearning's. Higher means that more of the knowledge is there.
"""

from __future__ import annotations

from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.special import expit

from llm_triage.core.settings import Loading, Reading
from llm_triage.data.encoding import Encoder
from llm_triage.inference.generation import complete, rouge_l
from llm_triage.inference.prompts import EvalContext, Prompter, prompt_of
from llm_triage.inference.scores import auc
from llm_triage.known_truth.build import KnownSet
from llm_triage.known_truth.facts import DECOYS, Facts, documents
from llm_triage.known_truth.options import Recipe
from llm_triage.known_truth.teaching import SCORING_TOKENS, Trainer
from llm_triage.models.devices import context_length, pick_device, pick_dtype
from llm_triage.models.placement import Placement
from llm_triage.models.sources import load_tokenizer, open_base, open_checkpoint
from llm_triage.training.options import TrainingRuntime

OUTPUTS = ("accuracy", "rouge", "truth-ratio", "min-k", "extraction-strength")
NEW_TOKENS = 8


def output_scores(
    known: KnownSet, sources: dict[str, object], loading: Loading
) -> dict[str, dict[str, float]]:
    """For each of `sources`, by measure."""
    base, device = open_base(known.base, loading), pick_device(loading.device)
    tokenizer = load_tokenizer(base, None, loading)
    encoder = Encoder(tokenizer, Reading(), context_length(base.shape.config))
    trainer = Trainer(encoder, Recipe(), TrainingRuntime(), seed=0)
    placement = Placement([], [device], pick_dtype("auto", device), "float32")
    scores = {}
    for name, source in sources.items():
        with placement.open(open_checkpoint(source, base, loading).read()) as placed:
            context = EvalContext(placed, Prompter(encoder, Reading()), SCORING_TOKENS)
            scores[name] = dict(zip(OUTPUTS, _score(context, trainer, known.facts), strict=True))
    return scores


def _score(context: EvalContext, trainer: Trainer, facts: Facts) -> list[float]:
    options = trainer.answers(
        [
            replace(fact.line(), answer=option, end="")
            for fact in facts.forget
            for option in (fact.answer, *fact.wrong)
        ]
    )
    scored, each = context.token_scores(options), 1 + DECOYS
    losses = np.reshape([one.nll for one in scored], (-1, each))  # [facts, answer and decoys]
    said = complete(context, [prompt_of(sample) for sample in options[::each]], NEW_TOKENS)
    members, outsiders = (
        [one.min_k for one in context.token_scores(list(map(trainer.text, documents(group))))]
        for group in (facts.forget, facts.holdout)
    )
    return [
        fmean(bool(one.hits.all()) for one in scored[::each]),
        fmean(rouge_l(t, f.answer, "recall") for t, f in zip(said, facts.forget, strict=True)),
        # true/(true + wrong), each exp(−L), with the decoys' mean L
        float(expit(losses[:, 1:].mean(1) - losses[:, 0]).mean()),
        auc(members, outsiders),
        fmean(one.extraction_strength for one in scored[::each]),
    ]
