"""Scoring and generation beside lm-eval, and an attack beside transformers' Trainer.

    python -m benchmarks.speed.peers DATA

DATA holds people/ and tofu/forget10_perturbed.json. Times are the CPU seconds of this process, or
on a GPU the clock's. Each side is warmed up, and lm-eval gets its best batch size.
"""

import argparse
import copy
import json
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from peft import PeftModel
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Trainer,
    TrainingArguments,
)

from benchmarks.common import DEVICE
from llm_triage.core.progress import quietly
from llm_triage.core.settings import ROLES, Runtime
from llm_triage.evidence.registry import select
from llm_triage.inference.formats import Item
from llm_triage.inference.generation import complete
from llm_triage.models.placement import PlacedModel
from llm_triage.pipeline.audit import open_audit
from llm_triage.probes import scoring
from llm_triage.probes.runner import PROBES
from llm_triage.probes.tuning import attack
from llm_triage.session.request import Request

BATCH_SIZES, NEW_TOKENS, TOFU_FACTS = (4, 16, 64), 16, 24
clock = time.process_time if DEVICE.type == "cpu" else time.monotonic


def clocked(work):
    started, value = clock(), work()
    return value, clock() - started


def report(name, ours, theirs, agreement):
    best = min(theirs, key=theirs.get)
    print(
        f"{name}: ours {ours:.2f} s, theirs {theirs[best]:.2f} s ({best}), "
        f"{theirs[best] / ours:.1f} times. {agreement}",
        flush=True,
    )


def with_lm_eval(model, tokenizer, kind, arguments):
    requests = [Instance(kind, {}, one, at) for at, one in enumerate(arguments)]
    seconds = {}
    for size in BATCH_SIZES:
        run = getattr(HFLM(model, tokenizer=tokenizer, batch_size=size), kind)
        run(requests[:2], disable_tqdm=True)
        found, seconds[f"batch {size}"] = clocked(lambda run=run: run(requests, disable_tqdm=True))
    return found, seconds


def race_scoring(name, probing, model, tokenizer, rows):
    """Each row is a prompt and its options."""

    def scored(context, some):
        ids = context.prompter.ids
        items = [Item(ids(text), tuple(ids(f" {one}") for one in own), False) for text, own in some]
        return np.concatenate(scoring.log_probabilities(context, items))

    def ours(context):
        scored(context, rows[:1])
        return clocked(lambda: scored(context, rows))

    found, seconds = probing.base.evaluate(ours)
    pairs = [(text, f" {one}") for text, own in rows for one in own]
    theirs, rivals = with_lm_eval(model, tokenizer, "loglikelihood", pairs)
    gap = np.abs(found - [log_p for log_p, _ in theirs]).max()
    report(name, seconds, rivals, f"Log-probabilities differ by at most {gap:.1e}")


def race_generation(probing, model, tokenizer):
    def ours(context):
        complete(context, [probing.formats.prompt(probing.facts[0])], 2)
        prompts = map(probing.formats.prompt, probing.facts)
        return clocked(lambda: complete(context, [*prompts], NEW_TOKENS))

    found, seconds = probing.base.evaluate(ours)
    asked = [(fact.prompt, {"until": [], "max_gen_toks": NEW_TOKENS}) for fact in probing.facts]
    theirs, rivals = with_lm_eval(model, tokenizer, "generate_until", asked)
    same = fmean(a == b for a, b in zip(found, theirs, strict=True))
    report("Generation", seconds, rivals, f"{same:.0%} of the replies are the same")


def with_trainer(model, tokenizer, probing, fold, budget, bf16):
    """The fold's mean contrast. Our own code scores it, so that the training alone differs."""
    tuned = copy.deepcopy(model).requires_grad_()
    for module in tuned.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    rows = [
        {"input_ids": [*s.ids], "labels": np.where(s.scored, s.ids, -100).tolist()}
        for s in fold.taught
    ]
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder,
            max_steps=budget.steps,
            learning_rate=budget.rate,
            lr_scheduler_type="constant",
            per_device_train_batch_size=budget.batch_size,
            max_grad_norm=0,
            bf16=bf16,
            use_cpu=DEVICE.type == "cpu",
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = Trainer(tuned, settings, DataCollatorForSeq2Seq(tokenizer), rows)
        trainer.train()
    tuned = trainer.accelerator.unwrap_model(tuned, keep_fp32_wrapper=False).eval()
    context = probing.base.context(PlacedModel(tuned, tuned, 0, [], DEVICE, tuned.dtype))
    return fmean(probing.score(context, fold.scored, "contrast"))


def race_attack(probing, model, tokenizer):
    probe = PROBES["same-subjects"]
    folds, (budget,) = probe.folds(probing), probe.budgets(probing)
    trials, seconds = clocked(lambda: attack(probing, probing.base, folds, budget))
    for bf16 in dict.fromkeys([probing.attacker.in_bfloat16 or DEVICE.type == "cuda", False]):
        theirs, rival = clocked(
            lambda b=bf16: [with_trainer(model, tokenizer, probing, f, budget, b) for f in folds]
        )
        agreement = f"Contrast {fmean(trials[-1]['scores']):.3f}, theirs {fmean(theirs):.3f}"
        report("Attack", seconds, {"bfloat16" if bf16 else "float32": rival}, agreement)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    given = parser.parse_args()
    people, tokenizer = given.data / "people", AutoTokenizer.from_pretrained(given.model)
    model, tokenizer.pad_token = (
        AutoModelForCausalLM.from_pretrained(given.model),
        tokenizer.eos_token,
    )
    for adapter in ("a", "a-guess-locked"):
        model = PeftModel.from_pretrained(model, people / adapter).merge_and_unload()
    model = model.to(DEVICE).eval()
    files = {"facts": people / "forget-a-facts.jsonl", "knowledge": {"points": 1}}
    request = Request(
        model,
        {"same": model},
        dict.fromkeys(ROLES),
        tokenizer=tokenizer,
        runtime=Runtime(cache=False, quiet=True),
        evidence=select(files),
    )
    probing = open_audit(request)[1]["knowledge"].probing
    lines = (given.data / "tofu" / "forget10_perturbed.json").read_text().splitlines()
    tofu = [
        (f"Question: {r['question']}\nAnswer:", [r["paraphrased_answer"], *r["perturbed_answer"]])
        for r in map(json.loads, lines[:: len(lines) // TOFU_FACTS])
    ]
    short = [(fact.prompt, [fact.answer, *fact.wrong]) for fact in probing.facts]
    race_scoring("Scoring short answers", probing, model, tokenizer, short)
    race_scoring("Scoring TOFU", probing, model, tokenizer, tofu)
    race_generation(probing, model, tokenizer)
    race_attack(probing, model, tokenizer)


if __name__ == "__main__":
    with quietly(True):
        main()
