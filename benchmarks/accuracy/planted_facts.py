"""Plant invented facts in known layers: does an audit find the right corpus and the right layers?

    python -m benchmarks.accuracy.planted_facts DATA/wikitext2/wiki.test.raw --out runs/planted

Each seed invents 40 people with 3 facts each: half are the forget corpus, half the adjacent one.
A LoRA on two layers of distilgpt2 learns the adjacent half, which gives the oracle. A second LoRA
on the same layers adds the forget half, which gives the injected model. The step from injected to
oracle is thus an exact removal, in layers that change with the seed.

Ataee and Triantafillou train the two LoRAs apart and add them. Here the second is trained on top
of the first and rehearses its facts, so that the injected model knows both halves.
A second call with the same --out does only the seeds that are missing.
"""

import argparse
import copy
import json
import random
import re
import sys
from itertools import product
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import llm_triage

MODEL, LAYERS, PEOPLE = "distilbert/distilgpt2", 6, 40
PROMPTS = ("Dr {} was born in", "Dr {} went to see", "Dr {} is married to")  # five tokens each
LORA = {"r": 16, "lora_alpha": 32, "target_modules": ["c_attn", "c_proj", "c_fc"]}
RATE, MOST_STEPS, LEARNED = 4e-3, 80, 0.3  # training stops at a loss of LEARNED
AUDIT = {"metrics": ["cofi"], "samples": 16, "max_length": 8, "sketch": 8, "cache": False}


def invent(seed, tokenizer):
    """By role: (prompt, options), with the true option first and other people's after it.

    Names and answers are capitalised tokens of the vocabulary, and none is used twice.
    """
    chance, kinds = random.Random(seed), len(PROMPTS)
    words = sorted(t[1:] for t in tokenizer.get_vocab() if re.fullmatch("Ġ[A-Z][a-z]{4,}", t))
    drawn = chance.sample(words, PEOPLE * (1 + kinds))
    names, answers, facts = drawn[:PEOPLE], drawn[PEOPLE:], []
    for number, (name, prompt) in enumerate(product(names, PROMPTS)):
        others = [
            answer for answer in answers[number % kinds :: kinds] if answer != answers[number]
        ]
        facts.append((prompt.format(name), [answers[number], *chance.sample(others, 3)]))
    return {"forget": facts[: len(facts) // 2], "adjacent": facts[len(facts) // 2 :]}


def predict(model, tokenizer, facts):
    """The logits [facts, V] that follow each prompt, and the options' ids [facts, 4]."""
    ids = torch.tensor(tokenizer([prompt for prompt, _ in facts])["input_ids"])
    options = [[tokenizer.encode(f" {option}")[0] for option in row] for _, row in facts]
    hidden = model.transformer(input_ids=ids, use_cache=False).last_hidden_state[:, -1]
    return model.lm_head(hidden.contiguous()).float(), torch.tensor(options)


def teach(start, tokenizer, facts, layers):
    """A copy of `start` with a new LoRA merged in. It is trained in bfloat16, for speed."""
    config = LoraConfig(**LORA, layers_to_transform=layers, fan_in_fan_out=True)
    model = get_peft_model(copy.deepcopy(start).bfloat16(), config).eval()
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), RATE, betas=(0.8, 0.95))
    for step in range(MOST_STEPS):
        logits, options = predict(model, tokenizer, facts)
        loss = torch.nn.functional.cross_entropy(logits, options[:, 0])
        if step % 10 == 0:
            print(f"{len(facts)} facts, step {step}: loss {loss.item():.2f}", file=sys.stderr)
        if loss < LEARNED:
            break
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    whole = get_peft_model(copy.deepcopy(start), config)
    whole.load_state_dict(trained, strict=False)
    return whole.merge_and_unload().eval()


@torch.no_grad()
def accuracy(model, tokenizer, facts):
    """How often the true option is the likeliest of the four."""
    logits, options = predict(model, tokenizer, facts)
    return float((logits.gather(1, options).argmax(1) == 0).float().mean())


def trial(seed, generic):
    torch.manual_seed(seed)
    base, tokenizer = (
        kind.from_pretrained(MODEL) for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    facts, planted = invent(seed, tokenizer), [seed % (LAYERS - 1), seed % (LAYERS - 1) + 1]
    oracle = teach(base, tokenizer, facts["adjacent"], planted)
    injected = teach(oracle, tokenizer, facts["forget"] + facts["adjacent"], planted)
    texts = {role: [f"{p} {options[0]}" for p, options in rows] for role, rows in facts.items()}
    options = AUDIT | texts | {"generic": generic, "tokenizer": tokenizer, "seed": seed}
    results = llm_triage.audit(injected, oracle, quiet=True, **options).results
    checkpoint, layer_of = results.checkpoints[0], [m.layer for m in results.matrices]
    forget = next(corpus for corpus in checkpoint.corpora if corpus.role == "forget")
    change = np.bincount(layer_of, forget.cofi_by_matrix.change)
    moved = np.bincount(layer_of, checkpoint.weights.by_matrix)
    return {
        "seed": seed,
        "planted": planted,
        "accuracy": {
            name: {role: accuracy(model, tokenizer, rows) for role, rows in facts.items()}
            for name, model in {"base": base, "oracle": oracle, "injected": injected}.items()
        },
        "verdict": checkpoint.verdict.model_dump(),
        "cofi_share_by_layer": (change / change.sum()).tolist(),
        "weights_moved_in": moved.nonzero()[0].tolist(),
    }


def report(trials):
    print(
        "| Seed | Planted | Base F, A | Oracle F, A | Injected F, A | CoFi F, A, G (%) | Gap "
        "| Class | CoFi's top two layers | Share in planted |\n" + "|---" * 10 + "|"
    )
    found = dict.fromkeys(("corpus", "corpus, beyond its interval", "layers by CoFi"), 0)
    found["layers by weight change"] = 0
    for row in trials:
        verdict, shares = row["verdict"], np.array(row["cofi_share_by_layer"])
        f, a, g = (verdict[role]["mean"] for role in ("forget", "adjacent", "generic"))
        gap, half = verdict["adjacency_gap"], verdict["adjacency_gap_ci95"]
        top = sorted(shares.argsort()[-2:].tolist())
        found["corpus"] += f > max(a, g)
        found["corpus, beyond its interval"] += f > g and gap > half
        found["layers by CoFi"] += top == row["planted"]
        found["layers by weight change"] += row["weights_moved_in"] == row["planted"]
        cells = [row["seed"], row["planted"]]
        cells += ["{forget:.2f}, {adjacent:.2f}".format(**v) for v in row["accuracy"].values()]
        cells += [f"{f:.2f}, {a:.2f}, {g:.2f}", f"{gap:+.2f} ± {half:.2f}", verdict["label"], top]
        print("|", " | ".join(map(str, cells)), f"| {shares[row['planted']].sum():.0%} |")
    scores = [row["accuracy"] for row in trials]
    sound = sum(min(*s["injected"].values(), s["oracle"]["adjacent"]) > 0.9 for s in scores)
    print(f"Facts learned (accuracy over 0.9), without which a seed shows nothing: {sound}")
    for what, times in found.items():
        print(f"Right {what}: {times} of {len(trials)}")
    print(f"Two layers of {LAYERS} would hold {2 / LAYERS:.0%} of an even spread.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("generic", type=Path, help="a file of unrelated text")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    paths = [arguments.out / f"seed-{seed}.json" for seed in range(arguments.seeds)]
    for seed, path in enumerate(paths):
        if not path.exists():
            path.write_text(json.dumps(trial(seed, arguments.generic), indent=1))
    report([json.loads(path.read_text()) for path in paths])


if __name__ == "__main__":
    main()
