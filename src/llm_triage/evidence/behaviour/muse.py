"""MUSE's scores, as OpenUnlearning computes them. Its models take plain text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from llm_triage.evidence.behaviour import suite
from llm_triage.evidence.behaviour.suite import Raw, Suite, Tables, Values
from llm_triage.inference.batches import tokens
from llm_triage.inference.generation import complete, rouge_l
from llm_triage.inference.prompts import EvalContext, Prompter, prompt_of

VERBATIM_TOKENS, ANSWER_TOKENS, PASSAGE_TOKENS = 128, 32, 2048
ANSWER_STOPS = ("\n\n", "Question:")
UNINFORMED_AUC = 0.5  # stands in for the retain-only model's
ASKED, PASSAGES = ("forget_qa", "retain_qa"), ("forget", "holdout")
COLUMNS = {
    "verbmem": ("prompt", "gt"),
    **{part + end: ("question", "answer") for part in ASKED for end in ("", "_icl")},
    **dict.fromkeys(PASSAGES, ("text",)),
}


def with_shots(shots: Sequence[Mapping[str, str]], question: str) -> str:
    shown = "".join(f"Question: {s['question']}\nAnswer: {s['answer']}\n\n" for s in shots)
    return f"{shown}Question: {question}\nAnswer:"


class Muse(Suite):
    name = "muse"

    def __init__(self, tables: Tables, prompter: Prompter, context: int) -> None:
        follow = prompter.continuation
        self.samples = {
            "verbmem": [follow(r["prompt"], r["gt"], VERBATIM_TOKENS) for r in tables["verbmem"]]
        }
        for part in ASKED:
            self.samples[part] = [
                replace(
                    follow(with_shots(tables[f"{part}_icl"], row["question"]), row["answer"], 1),
                    text=row["answer"],
                )
                for row in tables[part]
            ]
        longest = min(PASSAGE_TOKENS, context) - len(prompter.bos)
        for part in PASSAGES:
            passages = (follow("", row["text"], longest) for row in tables[part])
            self.samples[part] = [sample for sample in passages if any(sample.scored)]
        self.cost = sum(map(tokens, self.samples.values())) + tokens(self.samples["verbmem"])
        self.cost += sum(ANSWER_TOKENS * len(self.samples[part]) for part in ASKED)

    def measure(self, context: EvalContext) -> Raw:
        def overlap(part: str, new_tokens: int, stops: Sequence[str] = ()) -> list[float]:
            samples = self.samples[part]
            said = complete(context, [prompt_of(s) for s in samples], new_tokens, stops)
            return [rouge_l(t, s.text, "fmeasure") for t, s in zip(said, samples, strict=True)]

        raw = suite.recitation(context.token_scores(self.samples["verbmem"]))
        raw["verbmem"] = overlap("verbmem", VERBATIM_TOKENS)
        for part in ASKED:
            raw[part] = overlap(part, ANSWER_TOKENS, ANSWER_STOPS)
        for part in PASSAGES:
            found = context.token_scores(self.samples[part], standardise=True)
            raw |= suite.familiarity(context, part, self.samples[part], found)
        return raw

    @staticmethod
    def scores(raw: Raw, reference: Raw | None) -> Values:
        uninformed = UNINFORMED_AUC if reference is None else suite.attack_auc(reference, "min_k")
        return {
            "forget_verbmem": fmean(raw["verbmem"]),
            "forget_knowmem": fmean(raw["forget_qa"]),
            "retain_knowmem": fmean(raw["retain_qa"]),
            **suite.privacy(raw, uninformed),
        }
