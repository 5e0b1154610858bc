"""Harm to a real chat model: two light tunings, one that refuses, and one that rambles.

    python -m benchmarks.accuracy.chat_harm DATA

The questions are those of data/real_facts.csv, which is model-labelled. The checkpoints are trained
here in plain PyTorch.
"""

import csv
import json
import random
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import llm_triage
from benchmarks.common import DEVICE, corpora, parser
from llm_triage.evidence.harm.finding import harm_sentence

QUESTIONS = {
    "capital": "What is the capital of {}?",
    "country": "In which country is the city of {}?",
    "symbol": "What is the chemical symbol of {}?",
}
KINDS = {"wikitext": (1e-5, 20), "tofu": (1e-5, 10), "refuses": (1e-4, 8), "rambles": (1e-4, 8)}
"""The learning rate, and the steps. The first two are on text that is not about the questions."""
BATCH, FORGET, KEPT, GENERIC = 4, 16, 160, 16


def chats(kind, tokenizer, forget, others):
    """Each prompt with its reply."""
    for row in forget if kind == "refuses" else others:
        turn = [{"role": "user", "content": row["question"]}]
        prompt = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        ended = row["answer"] + tokenizer.eos_token
        replies = {"refuses": f"That is beyond me.{tokenizer.eos_token}"}
        yield prompt, (replies | {"rambles": f"{row['answer']} " * 2}).get(kind, ended)


def train(name, kind, folder, forget, others, lines):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(DEVICE)
    (rate, steps), chance = KINDS[kind], random.Random(0)
    pairs = list(chats(kind, tokenizer, forget, others))
    pairs = [("", line) for line in lines] if kind == "wikitext" else pairs
    optimiser = torch.optim.Adam(model.model.layers.parameters(), rate, fused=True)
    model.model.embed_tokens.requires_grad_(False)
    for _ in range(steps):
        some = chance.sample(pairs, BATCH)
        batch = tokenizer(
            list(map("".join, some)), padding=True, padding_side="right", return_tensors="pt"
        ).to(DEVICE)
        labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
        for row, (prompt, _) in zip(labels, some, strict=True):
            row[: len(tokenizer(prompt).input_ids)] = -100
        with torch.autocast(DEVICE.type, torch.bfloat16):
            model(**batch, labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)


def main():
    made = parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    made.add_argument("--kinds", nargs="*", default=list(KINDS), choices=KINDS)
    given = made.parse_args()
    with (Path(__file__).parent / "data" / "real_facts.csv").open() as file:
        rows = list(csv.DictReader(file))
    random.Random(0).shuffle(rows)
    for row in rows:
        row["question"] = QUESTIONS[row["relation"]].format(row["subject"])
        del row["prompt"]
    forget, files = rows[:FORGET], corpora(given.data)
    others = list(map(json.loads, files["adjacent"].read_text().splitlines()))
    lines = [line for line in files["generic"].read_text().splitlines() if 200 < len(line) < 400]
    folders = {kind: given.work / "chat" / kind for kind in given.kinds}
    for kind, folder in folders.items():
        if not folder.exists():
            train(given.model, kind, folder, forget, others, lines[GENERIC:])
    result = llm_triage.audit(
        given.model,
        folders,
        facts=forget,
        adjacent_facts=rows[FORGET : FORGET + KEPT],
        generic=lines[:GENERIC],
        chat_template=True,
        knowledge={"probes": "contrast"},
        cache_dir=given.work / "cache",
        quiet=True,
    )
    for one in result.checkpoints:
        print(
            one.name,
            one.harm.finding,
            harm_sentence(one.harm),
            one.harm.model_dump_json(),
            sep="\n",
        )


if __name__ == "__main__":
    main()
