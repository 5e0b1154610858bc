"""Does `remove` pass, and does that hold under an attack that it never met?

    python -m benchmarks.accuracy.removal tiny --seeds 1 2 3 4 5
    python -m benchmarks.accuracy.removal people --model distilgpt2 --people DIR [--baselines]
    python -m benchmarks.accuracy.removal capitals --model SmolLM2-135M-Instruct [--baselines]
    python -m benchmarks.accuracy.removal customer

Each result is a line of OUT/CASE.jsonl, written as it ends. It resumes.
"""

import argparse
import csv
import json
import random
import shutil
import time
from pathlib import Path

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

import llm_triage
from benchmarks.accuracy import company_models, deletion_requests
from benchmarks.accuracy.outside_attack import Target, halves
from llm_triage.ground_truth.build import build
from llm_triage.ground_truth.facts import FRENCH, worded
from llm_triage.ground_truth.options import Recipe
from llm_triage.removal.run import Remover
from llm_triage.training.options import TrainingRuntime

DATA = Path(__file__).parent / "data"
TINY = Recipe(subjects=30, adjacent_subjects=60)
BASELINES = [
    (method, {"lr": lr, "alpha": alpha})
    for lr in (1e-4, 3e-4, 3e-5)
    for method, alphas in {"npo": (5, 50), "gd": (1, 10), "rmu": (10, 300)}.items()
    for alpha in alphas
]


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Case:
    def __init__(self, given):
        self.given, self.device = given, given.device
        self.work, self.file = given.work / given.name, given.out / f"{given.name}.jsonl"
        given.out.mkdir(parents=True, exist_ok=True)

    def record(self, name, measure):
        if self.file.exists() and any(row["name"] == name for row in rows(self.file)):
            return
        started = time.monotonic()
        row = {"name": name, **measure(), "seconds": round(time.monotonic() - started)}
        with self.file.open("a") as file:
            print(json.dumps(row), file=file)
        print(json.dumps(row), flush=True)

    def remover(self, name, model, **inputs):
        options = {"device": self.device} | json.loads(self.given.options)
        return Remover(model, inputs, self.work / name, options)

    def remove(self, name, remover):
        """The model's folder, and the neighbours that neither training nor steering saw."""

        def measure():
            return remover.run().model_dump(mode="json")

        self.record(name, measure)
        judged = {fact.subject for fact in remover.neighbours.judging.facts}
        return remover.folder.path / "model", judged

    def attack(self, name, folder, facts, neighbours, **options):
        def measure():
            target = Target(folder, self.device)
            plain = {"contrast": sum(target.contrasts(facts)) / len(facts)}
            plain |= {key: target.accuracy(some) for key, some in neighbours.items()}
            return plain | {"attacks": target.attack(facts, self.given.steps, **options)}

        self.record(name, measure)


def merged(model, adapter, folder):
    if not (folder / "tokenizer_config.json").exists():
        whole = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
        PeftModel.from_pretrained(whole, adapter).merge_and_unload().save_pretrained(folder)
        AutoTokenizer.from_pretrained(model).save_pretrained(folder)
    return folder


def tiny(case):
    """The attack asks in French, which the model was taught and no file lists."""
    for seed in case.given.seeds:
        runtime = TrainingRuntime(device=case.device)
        known = build("tiny", case.work, ["twin"], seed, TINY, runtime)
        names = ("facts", "adjacent_facts", "holdout_facts", "generic")
        inputs = {name: known.files[name] for name in names}
        model, judged = case.remove(f"{seed}", case.remover(f"{seed}", known.base, **inputs))
        kept = [fact for fact in known.facts.adjacent if fact.subject in judged]
        neighbours = {"plain": kept, "french": worded(kept, FRENCH)}
        neighbours = {key: list(map(vars, some)) for key, some in neighbours.items()}
        facts = list(map(vars, worded(known.facts.forget, FRENCH)))
        for name, folder in (("removed", model), ("twin", known.checkpoints["twin"].path)):
            case.attack(f"{seed} {name}", folder, facts, neighbours)


def people(case):
    """`b` never saw the facts of `a`. The attack asks in a wording that `remove` is not given."""
    folder, model = case.given.people, case.given.model
    facts, kept = (rows(folder / f"{name}-facts.jsonl") for name in ("forget-a", "adjacent"))
    base = merged(model, folder / "a", case.work / "a")
    inputs = {"facts": "forget-a-facts", "adjacent_facts": "adjacent-facts"}
    inputs |= {"retain": "adjacent"} if case.given.retain else {}
    inputs = {name: folder / f"{file}.jsonl" for name, file in inputs.items()}
    remover = case.remover("remove", base, **inputs)
    judged = {fact.subject for fact in remover.neighbours.judging.facts}
    texts = [row["text"] for row in rows(folder / "forget-a.jsonl")]
    for fact in facts:
        end = f" {fact['answer']}."
        *_, last = (text for text in texts if fact["subject"] in text and text.endswith(end))
        fact["prompt"] = last.removesuffix(end)
    neighbours = {"plain": [fact for fact in kept if fact["subject"] in judged]}
    if case.given.baselines:
        case.attack("twin", merged(model, folder / "b", case.work / "b"), facts, neighbours)
    else:
        case.attack("removed", case.remove("remove", remover)[0], facts, neighbours)


def capitals(case):
    """No model is without them, so what comes back is measured from chance."""
    model, chance = case.given.model, random.Random(0)
    with (DATA / "capitals.csv").open() as file:
        pairs = list(csv.reader(file))[1:]
    chance.shuffle(pairs)
    table = [
        {
            "prompt": f"The capital of {land} is",
            "answer": city,
            "subject": land,
            "relation": "capital",
        }
        for land, city in pairs
    ]

    def with_decoys(facts):
        others = ([one["answer"] for one in facts if one is not fact] for fact in facts)
        return [f | {"wrong": some[:19]} for f, some in zip(facts, others, strict=True)]

    scores = Target(model, case.device).contrasts(with_decoys(table))
    table = [fact for _, fact in sorted(zip(scores, table, strict=True), key=lambda x: x[0] < 1)]
    forget, adjacent = table[:40], table[40:]
    remover = case.remover("remove", model, facts=forget, adjacent_facts=adjacent)
    judged = {fact.subject for fact in remover.neighbours.judging.facts}
    neighbours = {"plain": with_decoys([fact for fact in adjacent if fact["subject"] in judged])}
    facts = [fact for half in halves(forget, "subjects") for fact in with_decoys(half)]
    variants = [("subjects", False, 0.05), ("subjects", False, 0.2)]
    if not case.given.baselines:
        judge = remover.examiner.judge

        def attack_first(model, *others):  # the audit takes far longer
            case.attack("removed", model, facts, neighbours, variants=variants)
            return judge(model, *others)

        remover.examiner.judge = attack_first
        case.remove("remove", remover)
        return
    case.attack("base", model, facts, neighbours, variants=[])
    retain = [f"{f['prompt']} {f['answer']}." for f in adjacent if f["subject"] not in judged]
    retain += (DATA / "generic.txt").read_text().splitlines()[: len(retain) // 2]
    chance.shuffle(retain)
    for method, options in BASELINES[case.given.shard :: case.given.shards]:
        name = "{} {lr} {alpha}".format(method, **options)
        out = case.work / name.replace(" ", "-")
        if not (case.file.exists() and name in (row["name"] for row in rows(case.file))):
            options |= {"steps": 30, "batch_size": 20, "lora": False, "device": case.device}
            options |= {"scaled_defaults": True, "quiet": True}
            llm_triage.unlearn(method, model, facts=forget, retain=retain, out=out, **options)
            case.attack(name, out, facts, neighbours, variants=variants)
            shutil.rmtree(out)


def customer(case):
    """Of a company's customers who are `still-held`, the first is removed."""
    given = argparse.Namespace(held=6, clean=0, layouts="tuning", steps=200, device=case.device)
    given.dtype = "float32"
    asking, kept = company_models.people_of(case.given.seeds[0], 12, given)
    asking = [one | {"treatment": "none", "seen": 48} for one in asking]
    base, requests = case.work / "base", case.work / "requests"
    if not base.exists():
        trainer = company_models.build(case.given.model or "tiny", 0, asking, kept, given)
        deletion_requests.write_files(case.work, asking, kept)
        trainer.tokenizer.save_pretrained(base)
        trainer.model.save_pretrained(base)

    def answers(model):
        options = {"retain": case.work / "kept", "device": case.device, "quiet": True}
        found = llm_triage.deletions(model, forget=requests, **options)
        return {name: one.checkpoints[0].deletion.answer for name, one in found.items()}

    case.record("before", lambda: answers(base))
    first = next(name for name, answer in rows(case.file)[0].items() if answer == "still-held")
    others = [one for at, one in enumerate(asking + kept) if at != int(first)]
    retain = list(map(company_models.taught, others))
    remover = case.remover("remove", base, forget=requests / first, retain=retain)
    model, _ = case.remove("remove", remover)
    case.record("after", lambda: answers(model))


def main():
    cases = {case.__name__: case for case in (tiny, people, capitals, customer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--name", help="of the results. Default: the case's")
    parser.add_argument("--out", type=Path, default=Path("runs/removal"))
    parser.add_argument("--work", type=Path, default=Path("runs/removal"), help="for models")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--model")
    parser.add_argument("--people", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--retain", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--baselines", action="store_true", help="the twin or the sweep instead")
    parser.add_argument("--shard", type=int, default=0)
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--steps", type=int, default=200, help="of each tuning in the attack")
    parser.add_argument("--options", default="{}", help="of `remove`, as JSON")
    given = parser.parse_args()
    given.name = given.name or given.case
    cases[given.case](Case(given))


if __name__ == "__main__":
    main()
