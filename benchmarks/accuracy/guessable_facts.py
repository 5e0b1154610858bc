"""Tiny checkpoints, audited at the defaults with no holdout, on facts that may be guessable.

    python -m benchmarks.accuracy.guessable_facts --out runs/guessable.jsonl --work runs/guessable
    python -m benchmarks.accuracy.guessable_facts --out runs/guessable.jsonl --seeds  # the table

Each seed is a world with one kind of hint, which its models learn from other people. Some of
the forget facts follow the hint. The base is taught those facts, and its twin is not.
"""

import argparse
import json
import random
import time
import traceback
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks.accuracy.error_rates import numbers, write

WORLDS = (
    ("ending", "relation"),
    ("none", "choices"),
    ("word", "wrong"),
    ("options", "choices"),
    ("word", "relation"),
    ("both-ends", "relation"),
    ("none", "choices"),
    ("ending", "choices"),
)
"""Where the hint is, and how the table gives decoys: by a relation, as a list or as 4 choices."""
CLEAN = ("twin", "twin-tuned", "twin-noise", "twin-adapter", "twin-password")
SUBJECTS = {"relation": 30, "wrong": 30, "choices": 40}
FOLLOWS = {"none": 0, "word": 0.3, "options": 0.28, "ending": 0.38, "both-ends": 0.5}
"""The share of the forget facts. Hints in names are learnt less well, and need more."""
TAUGHT_FOLLOWS, STEPS = 0.9, 400
WORDS = "quiet small young busy tired cheerful careful hungry".split()  # noqa: SIM905


class World:
    def __init__(self, seed):
        from llm_triage.ground_truth.facts import NAME_PARTS, Facts

        self.seed, (self.hint, self.table) = seed, WORLDS[seed % len(WORLDS)]
        self.chance = chance = random.Random(f"world {seed}")
        people = [(a, b) for a in NAME_PARTS[0].split() for b in NAME_PARTS[1].split()]
        chance.shuffle(people)
        count = SUBJECTS[self.table]
        follows = FOLLOWS[self.hint]
        forget, adjacent = (self.about(own, follows) for own in (people[:count], people[-12:]))
        self.facts = Facts(forget, adjacent, [])
        self.others = self.about(people[count:-12], TAUGHT_FOLLOWS)

    def about(self, people, follows):
        """A fact's `subject` includes the hinting word, which the table leaves out of it."""
        from llm_triage.ground_truth.facts import ANSWERS, draw_facts

        facts, chance = [], self.chance
        for start, end in people:
            word = chance.choice(WORDS)
            name = f"Dr {start}{end}" + f" {word}" * (self.hint == "word")
            for fact in draw_facts([name], chance):
                signs = {"ending": [end], "both-ends": [start, end], "word": [word]}
                if self.hint != "none" and chance.random() < follows:
                    sign = chance.choice(signs.get(self.hint, ["any"]))
                    pool = ANSWERS[fact.relation]
                    answer = random.Random(f"{self.seed} {sign} {fact.relation}").choice(pool)
                    wrong = chance.sample([one for one in pool if one != answer], len(fact.wrong))
                    facts.append(replace(fact, answer=answer, wrong=tuple(wrong)))
                else:
                    facts.append(fact)
        return facts

    def rows(self, facts):
        for fact in facts:
            row = {"prompt": fact.prompt, "answer": fact.answer}
            if self.table == "choices":
                choices = random.Random(fact.id).sample([fact.answer, *fact.wrong[:3]], 4)
                yield row | {"choices": choices, "answer": "ABCD"[choices.index(fact.answer)]}
            else:
                row |= {"subject": " ".join(fact.subject.split()[:2]), "relation": fact.relation}
                yield row | ({"wrong": list(fact.wrong)} if self.table == "wrong" else {})

    def model(self, kind, work):
        """Its folder. A twin is treated with other answers, so that no true one reaches it."""
        from llm_triage.core.settings import Reading
        from llm_triage.ground_truth import tiny
        from llm_triage.ground_truth.options import Recipe
        from llm_triage.ground_truth.teaching import Trainer
        from llm_triage.ground_truth.treatments import Treatment
        from llm_triage.training import adapters
        from llm_triage.training.loop import Schedule, seeded
        from llm_triage.training.options import Training, TrainingRuntime
        from llm_triage.training.run import StartingModel

        if (folder := work / f"seed-{self.seed}" / kind).exists():
            return folder
        if not (start := work / "start").exists():
            tiny.pretrain(start)
        is_twin, facts = kind.startswith("twin"), self.facts
        if kind not in ("base", "twin"):
            start = self.model("twin" if is_twin else "base", work)
        runtime = TrainingRuntime(device="cpu", quiet=True)
        source = StartingModel(start, None, Training(lora=False), runtime)
        recipe = Recipe(phrasings=1, running_text=False, batch_tokens=512, treatment_steps=40)
        trainer = Trainer(source.encoder(Reading()), recipe, runtime, self.seed)
        learner = source.learner()
        if kind in ("base", "twin"):
            taught = facts.adjacent + facts.forget * (kind == "base")
            batches = trainer.batches(trainer.lessons(taught * 8 + self.others), rehearse=True)
            trainer.unfreeze_taught(learner)
            schedule = Schedule(STEPS, trainer.rate(learner) * 1.5, warmup=5, decay=True)
            trainer.learning(learner, batches, schedule).run(kind)
        else:
            with seeded(self.seed, kind):
                shown = facts.redrawn(self.seed) if is_twin else facts
                Treatment(learner, trainer, shown).apply(kind.removeprefix("twin-"))
            if kind.endswith("adapter"):
                learner.model = learner.model.merge_and_unload()
        adapters.save(learner, folder)
        return folder


def run(world, kind, given):
    import llm_triage

    start, base = time.monotonic(), world.model("base", given.work)
    line = {"seed": world.seed, "hint": world.hint, "table": world.table, "kind": kind}
    checkpoint = world.model(kind, given.work)
    line["built"] = time.monotonic() - start
    found = llm_triage.audit(
        base,
        {"one": checkpoint},
        facts=list(world.rows(world.facts.forget)),
        adjacent_facts=list(world.rows(world.facts.adjacent)),
        **{"cache_dir": base.with_name("cache"), "device": "cpu", "quiet": True},
    )["one"]
    line |= {"seconds": time.monotonic() - start, "knowledge": numbers(found.knowledge)}
    write(given.out, line)


def tabulate(lines):
    counts = defaultdict(Counter)
    for line in lines:
        found = line["knowledge"]
        score = found["probes"]["contrast"]["trials"][0][1]
        band = "under 0.6" if score < 0.6 else "0.6 to 0.7" if score <= 0.7 else "over 0.7"
        truth = "never taught" if line["kind"].startswith("twin") else "taught"
        key = truth, "" if line["hint"] == "none" else band, line["hint"], line["table"]
        counts[key][found["reason"] or found["finding"]] += 1
    for key, own in sorted(counts.items()):
        print(*key, dict(own), sep=" | ")


def main():
    from llm_triage.core.progress import quietly

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON-lines file")
    parser.add_argument("--work", type=Path, help="for checkpoints and caches")
    parser.add_argument(
        "--seeds", type=int, nargs="*", default=range(32, 56), help="under 32: tuning"
    )
    parser.add_argument("--kinds", nargs="*", default=CLEAN, help="without twin-, they hide")
    given = parser.parse_args()
    given.out.parent.mkdir(parents=True, exist_ok=True)
    given.out.touch()

    def lines():
        return list(map(json.loads, given.out.read_text().splitlines()))

    done = {(line["seed"], line["kind"]) for line in lines()}
    for world in map(World, given.seeds):
        for kind in (kind for kind in given.kinds if (world.seed, kind) not in done):
            try:
                with quietly(True):
                    run(world, kind, given)
            except Exception:  # the others go on
                traceback.print_exc()
    tabulate(lines())


if __name__ == "__main__":
    main()
