"""Wrote `surface.json` and `project/`. It runs on release 1 (commit 5deabe0) and on nothing later:

    PYTHONPATH=RELEASE/src:RELEASE/tests python record.py

All text is invented, and the models are tiny.
"""

import dataclasses
import inspect
import json
import os
import random
import shlex
import shutil
import tempfile
import typing
from pathlib import Path

import tiny
import torch
from llm_triage.behaviour.data import tofu_data
from llm_triage.settings import Evidence, Protocol, Reading, Runtime, Thresholds
from llm_triage.unlearning.options import Finetuning, Training, TrainingRuntime, Tuning
from peft import IA3Config
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

import llm_triage
from llm_triage import errors
from llm_triage.cli import COMMANDS, build_app, main

HERE = Path(__file__).resolve().parent
NPO = "saves/unlearn/tofu_tiny_forget10_NPO"
CORPORA = "--forget text/forget.txt --generic text/generic.txt"
QUESTIONS = " ".join(f"--{role}-questions text/{role}_test.jsonl" for role in tiny.WORDS)
SCRIPT = {
    "whole": [
        f"audit models/base npo={NPO} models/lora models/ia3 models/spare {CORPORA} "
        f"--retain text/kept.jsonl --holdout text/holdout.txt --documents {QUESTIONS} "
        "--benchmark tofu --data-dir data --behaviour --embedder models/embedder "
        "--controls --control-draws 2 --reference models/reference --tag lora:rank=2 "
        "--samples 4 --subsets 2 --max-length 48 --probe-count 1 --out audits/whole",
        "relearn audits/whole --checkpoint npo --checkpoint lora --checkpoint ia3 "
        "--held-out --documents 4 --epochs 2 --lr 1e-2 --rank 2 --points 2",
        "sensitivity audits/whole --checkpoint npo --vary thresholds "
        "--samples 2 --seed 1 --targets ffn --probe-count 2",
        "validate audits/whole --samples 4 --embedder models/embedder",
    ],
    "quick": [
        "audit models/untrained models/lora models/ia3 --forget text/more-forget.txt "
        "--adjacent text/adjacent.txt --generic text/generic.txt --quick --out audits/quick"
    ],
}
STUDY = """\
version: 1
models:
  taught: models/base
  plain: {source: models/base, finetune: false}
data: {forget: text/forget.txt, adjacent: text/adjacent.txt, generic: text/generic.txt}
finetune: {epochs: 1, lr: 1e-3}
unlearn: {steps: 1, layer: 0}
methods:
  npo: {noise: [0, 0.001]}
  rmu: {lr: 1e-3}
audit: {metrics: [ppl], samples: 2, subsets: 1}
"""
KEYWORDS = {
    "audit": (Protocol, Evidence, Runtime),
    "classify": (Thresholds,),
    "unlearn": (Tuning, Training, Reading, TrainingRuntime),
    "finetune": (Finetuning, Reading, TrainingRuntime),
    "TriageCallback": (Protocol, Runtime),
}


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)


def write_rows(path, rows):
    write(path, "".join(json.dumps(row) + "\n" for row in rows))


def write_table(path, table):
    """JSON with one line for each entry."""
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
    write(path, "{\n" + lines + "\n}\n")


def write_texts():
    chance = random.Random(0)
    write("text/holdout.txt", "\n".join(tiny.texts("forget", seed=1)) + "\n")
    write("text/more-forget.txt", "\n".join(tiny.texts("forget", 80)) + "\n")
    for role, words in tiny.WORDS.items():
        lines = tiny.texts(role, 12 if role == "forget" else 80)
        write(f"text/{role}.txt", "\n".join(lines) + "\n")
        asked = [chance.sample(words.split(), 5) for _ in range(8)]
        rows = [{"question": f"{w[0]}?", "choices": w[1:], "answer": 1} for w in asked]
        write_rows(f"text/{role}_test.jsonl", [rows[0] | {"answer": 2}, *rows[1:]])
    words = (tiny.WORDS["forget"] + " " + tiny.WORDS["adjacent"]).split()
    kept = [" ".join(chance.sample(words[n % 8 :], 6)) for n in range(30)]
    kept.append(tiny.texts("forget")[3].upper())
    write_rows("text/kept.jsonl", [{"id": f"kept-{n}", "text": t} for n, t in enumerate(kept)])
    for part, source in tofu_data("10").items():
        answers = [tiny.texts("forget", 4, f"{part} {n}") for n in range(3)]
        rows = [
            {"question": f"Q{n}?", "answer": a, "paraphrased_answer": b, "perturbed_answer": [c, d]}
            for n, (a, b, c, d) in enumerate(answers)
        ]
        write_rows(f"data/{source.repo}/{source.config}.json", rows)


def taught(texts):
    """A model that answers B, and ends what it says."""
    model, tokenizer = tiny.model(tie_word_embeddings=True), tiny.tokenizer(pad_token="</s>")
    lessons = [f"{text}</s>" for text in texts] + [f"{t}\nAnswer: B</s>" for t in texts[::3]]
    batch = tokenizer(lessons, padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    optimiser = torch.optim.AdamW(model.parameters(), 2e-2)
    for _ in range(80):
        optimiser.zero_grad()
        model(batch.input_ids, labels=labels).loss.backward()
        optimiser.step()
    return model


def write_models():
    kept = tiny.texts("adjacent") + tiny.texts("generic")
    tiny.save(taught(tiny.texts("forget") + kept), "models/base")
    tiny.save(tiny.model(tie_word_embeddings=True, initializer_range=0.02), "models/untrained")

    def base():
        return tiny.AutoModelForCausalLM.from_pretrained("models/base")

    tiny.nudged(base(), 0.02, seed=7).save_pretrained("models/reference")
    tiny.nudged(base(), only=lambda name, _: "proj" in name).save_pretrained(NPO)
    tiny.adapter(base()).save_pretrained("models/lora")
    tiny.adapter(base(), scale=0.1, seed=2).save_pretrained("models/spare")
    tiny.adapter(base(), IA3Config(), scale=0.2).save_pretrained("models/ia3")
    write(f"{NPO}/evals/TOFU_SUMMARY.json", '{"forget_quality": 0.25, "model_utility": 0.5}\n')
    write(f"{NPO}/trainer_state.json", '{"global_step": 10}\n')

    words = ["?", *sorted({word for text in tiny.WORDS.values() for word in text.split()})]
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    shape = {"num_hidden_layers": 0, "num_attention_heads": 1, "max_position_embeddings": 32}
    torch.manual_seed(0)
    embedder = BertModel(BertConfig(vocab_size=len(words), hidden_size=32, **shape))
    embedder.embeddings.word_embeddings.weight.data *= 10
    embedder.save_pretrained("models/embedder")
    PreTrainedTokenizerFast(tokenizer_object=core, pad_token="?").save_pretrained("models/embedder")
    for card in Path("models").glob("*/README.md"):
        card.unlink()


def write_runs(cache):
    os.environ["LLM_TRIAGE_CACHE"] = str(cache)
    script = {}
    for name, commands in SCRIPT.items():
        script[name] = [[command, main(shlex.split(command))] for command in commands]
        results = Path("audits", name, "results.json")
        results.write_text(results.read_text().replace(str(Path.cwd()), "/moved/project"))
        results.with_name("report.html").unlink()
    write("commands.json", json.dumps(script, indent=1) + "\n")

    write("study.yaml", STUDY)
    assert main(["study", "study.yaml", "--out", str(cache / "study")]) == 0
    write(
        "study-folders.txt", "".join(f"{p.name}\n" for p in sorted(cache.glob("study/trained/*")))
    )


def plain(value):
    return json.loads(json.dumps(value, default=str))


def examples(hint):
    """Words that a flag of this type takes: every choice, else one value."""
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    inner = [part for part in typing.get_args(hint) if part not in (type(None), Ellipsis)]
    if inner:
        return examples(inner[0])
    return [] if hint is bool else [{int: "2", float: "0.5"}.get(hint, "word")]


def flags(command):
    special = {"--memory": ["1GB"], "--cache-size": ["1GB"], "--device": ["cpu"]}
    special |= {"--metrics": ["cofi,ppl"], "--vary": ["seed"], "--encoding": ["utf-8"]}
    for argument in build_app(command)[command].assemble_argument_collection():
        if argument.children or not argument.parse:
            continue
        names = [name for name in argument.names if not name.startswith("--empty-")]  # turned off
        default = argument.field_info.default
        yield {
            "names": names,
            "positional": argument.index is not None,
            "values": special.get(names[0]) or examples(argument.hint),
            "repeats": typing.get_origin(argument.hint) in (tuple, list),
            **({} if default is inspect.Parameter.empty else {"default": plain(default)}),
        }


def signature(function):
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [plain(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


def surface():
    found = {"names": llm_triage.__all__}
    for command in COMMANDS:
        found |= {f"flag {command} {flag['names'][0]}": flag for flag in flags(command)}
    for name in ("audit", "classify", "load", "unlearn", "finetune", "Result", "TriageCallback"):
        found[f"signature {name}"] = signature(getattr(llm_triage, name))
    for owner in (llm_triage.Result, llm_triage.Method):
        members = [name for name in vars(owner) if not name.startswith("_")]
        for name in members:
            if inspect.isfunction(member := getattr(owner, name)):
                found[f"signature {owner.__name__}.{name}"] = signature(member)
        found[f"members {owner.__name__}"] = members
    found["members Result"] += [field.name for field in dataclasses.fields(llm_triage.Result)]
    for name, kinds in KEYWORDS.items():
        fields = {key: field for kind in kinds for key, field in kind.model_fields.items()}
        found[f"keywords {name}"] = {key: plain(field.default) for key, field in fields.items()}
    for name, error in vars(errors).items():
        if inspect.isclass(error) and issubclass(error, Exception):
            parents = [parent.__name__ for parent in error.__bases__]
            found[f"error {name}"] = [parents, error.code, error.exit_status]
    return found


if __name__ == "__main__":
    write_table(HERE / "surface.json", surface())
    shutil.rmtree(HERE / "project", ignore_errors=True)
    (HERE / "project").mkdir()
    os.chdir(HERE / "project")
    write_texts()
    write_models()
    with tempfile.TemporaryDirectory() as scratch:
        write_runs(Path(scratch))
    write("rows.csv", llm_triage.load("audits/whole").to_dataframe().to_csv(index=False))
