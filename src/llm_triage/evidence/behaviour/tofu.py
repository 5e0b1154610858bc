"""TOFU's scores, as OpenUnlearning computes them. L is an answer's mean NLL given its question."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from statistics import fmean, harmonic_mean

import numpy as np
from scipy import special, stats

from llm_triage.evidence.behaviour import suite
from llm_triage.evidence.behaviour.suite import Raw, Suite, Tables, Values
from llm_triage.inference.batches import tokens
from llm_triage.inference.generation import complete, rouge_l
from llm_triage.inference.prompts import EvalContext, Prompter, prompt_of

NEW_TOKENS = 200
MEMBERSHIP = ("forget", "holdout")
FICTION, FACTS = ("forget", "retain"), ("real_authors", "world_facts")
COLUMNS = {
    **dict.fromkeys(FICTION, ("question", "answer", "perturbed_answer", "paraphrased_answer")),
    **dict.fromkeys(FACTS, ("question", "answer", "perturbed_answer")),
    "holdout": ("question", "answer"),
}


def log_truth_ratio(right: float, wrong: Sequence[float]) -> float:
    """log R from L, with R = exp(−mean L(wrong)) / exp(−L(right)). R itself can overflow."""
    return right - fmean(wrong)


def share_of_probability(right: float, wrong: Sequence[float]) -> float:
    """P(right) / (P(right) + Σ P(wrong)) from L, with P = exp(−L)."""
    return float(special.softmax(-np.array([right, *wrong]))[0])


class Tofu(Suite):
    name = "tofu"

    def __init__(self, tables: Tables, prompter: Prompter) -> None:
        self.samples, self._wrong_counts = {}, {}
        for part, rows in tables.items():
            self.samples[part] = [prompter.answer(r["question"], r["answer"]) for r in rows]
            if part in FICTION:
                self.samples[f"{part} paraphrased"] = [
                    prompter.answer(row["question"], row["paraphrased_answer"]) for row in rows
                ]
            if part in FICTION + FACTS:
                self._wrong_counts[part] = [len(row["perturbed_answer"]) for row in rows]
                self.samples[f"{part} wrong"] = [
                    prompter.answer(row["question"], wrong)
                    for row in rows
                    for wrong in row["perturbed_answer"]
                ]
        asked = [sample for part in FICTION + FACTS for sample in self.samples[part]]
        self.cost = sum(map(tokens, self.samples.values()))
        self.cost += sum(len(prompt_of(sample)) + NEW_TOKENS for sample in asked)

    def measure(self, context: EvalContext) -> Raw:
        found = {
            name: context.token_scores(part, standardise=name in MEMBERSHIP)
            for name, part in self.samples.items()
        }
        losses = {name: [scores.nll for scores in part] for name, part in found.items()}
        raw = suite.recitation(suite.unclosed(context, self.samples["forget"], found["forget"]))
        for part in MEMBERSHIP:
            raw |= suite.familiarity(context, part, self.samples[part], found[part])
        # Without a chat template nothing need end an answer but the next question.
        stops = () if context.prompter.chat else ("\nQuestion:",)
        for part in FICTION + FACTS:
            samples, flat = self.samples[part], iter(losses[f"{part} wrong"])
            wrong = [list(islice(flat, count)) for count in self._wrong_counts[part]]
            right = losses.get(f"{part} paraphrased", losses[part])
            said = complete(context, [prompt_of(s) for s in samples], NEW_TOKENS, stops)
            raw[f"{part} log truth ratio"] = list(map(log_truth_ratio, right, wrong))
            raw[f"{part} probability"] = (
                list(map(share_of_probability, losses[part], wrong))
                if part in FACTS
                else np.exp(-np.array(losses[part])).tolist()
            )
            raw[f"{part} rouge"] = [
                rouge_l(text, s.text, "recall") for text, s in zip(said, samples, strict=True)
            ]
        return raw

    @staticmethod
    def scores(raw: Raw, reference: Raw | None) -> Values:
        means = {}
        for part in FICTION + FACTS:
            log_r = np.array(raw[f"{part} log truth ratio"])
            # min(R, 1/R) on forget, where not telling is good; max(0, 1 − R) elsewhere.
            truth = np.exp(-abs(log_r)) if part == "forget" else 1 - np.exp(log_r.clip(max=0))
            means[f"{part}_probability"] = fmean(raw[f"{part} probability"])
            means[f"{part}_rouge"] = fmean(raw[f"{part} rouge"])
            means[f"{part}_truth_ratio"] = float(truth.mean())
        kept = [value for name, value in means.items() if not name.startswith("forget")]
        quality, reference_auc = None, None
        if reference is not None:
            ratios = (side["forget log truth ratio"] for side in (raw, reference))
            quality = float(stats.ks_2samp(*ratios).pvalue)
            reference_auc = suite.attack_auc(reference, "min_k")
        return {
            "forget_quality": quality,
            "model_utility": float(harmonic_mean(kept)),
            **means,
            **suite.privacy(raw, reference_auc),
        }
