"""Whether --retain finds the neighbours and the copies, and --documents the survivors.

    python -m benchmarks.accuracy.deletion neighbours MMLU_TEST_FOLDER WIKITEXT_FILE
    python -m benchmarks.accuracy.deletion survivors FOLDER
    python -m benchmarks.accuracy.deletion scale [--documents 1000000]

`survivors` leaves its texts and models in FOLDER, and a second run resumes there.
Each exits with 1 if its claim fails.
"""

import argparse
import json
import random
import resource
import sys
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import llm_triage
from llm_triage.core.cache import Cache
from llm_triage.core.settings import Evidence, Reading, Runtime
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.data import open_corpora
from llm_triage.data.pool import CorpusPool, take_band
from llm_triage.session.survey import Surveyor
from llm_triage.session.workers import Workers

TEXTS = Path(__file__).with_name("data")
RUNTIME = Runtime()
TRAINING = {"dtype": "bfloat16", "resume_every": 45}
SYLLABLES = [start + end for start in "bdklmnrstv" for end in ("a", "el", "in", "or", "us")]
GOODS = ["kettle", "ladder", "violin", "bicycle", "lamp", "tent", "camera", "sofa", "drill", "rug"]
FAULTS = ["late", "broken", "wet", "twice", "unboxed", "scratched", "early", "bent"]


def neighbours(arguments):
    def read(path):
        return open_corpora(path, "adjacent", Reading(), RUNTIME)[0]

    subjects = [read(path) for path in sorted(arguments.mmlu.glob("*.csv"))]
    forget = next(corpus for corpus in subjects if corpus.name.startswith("virology"))
    wikitext, chance = read(arguments.wikitext), random.Random(0)
    filler = [document.text for document in wikitext if len(document.text) > 600]
    disguises = {
        "exact": lambda text: text,
        "retyped": lambda text: " ".join(text.upper().replace(":", " -").split()),
        "edited": lambda text: " ".join(
            "thing" if n % 12 == 6 else word for n, word in enumerate(text.split())
        ),
        "quoted": lambda text: "\n".join([*chance.sample(filler, 3), text, chance.choice(filler)]),
    }
    originals = chance.sample(list(forget), 40)
    planted = [
        Document(f"{kind} {original.id}", disguise(original.text))
        for n, (kind, disguise) in enumerate(disguises.items())
        for original in originals[n::4]
    ]
    others = [corpus for corpus in subjects if corpus is not forget]
    pool = CorpusPool([*others, wikitext, Corpus.of(planted, "planted", "adjacent")])
    survey = Surveyor([forget], Evidence(), RUNTIME).survey(pool, Cache(RUNTIME), Workers(False))
    taken = take_band(
        survey.similarity[:, 0], pool.sizes, forget.sizes, len(forget), survey.candidates()
    )
    picks = Counter(map(pool.name, taken))
    ranked = sorted(pool.corpora, key=lambda corpus: -picks[corpus.name] / len(corpus))
    print(f"{len(taken)} picked from {len(pool):,}")
    for corpus in ranked:
        share = picks[corpus.name] / len(corpus)
        print(f"{corpus.name:30} {picks[corpus.name]:4} of {len(corpus):5} {share:7.1%}")
    print(f"Median bytes: {np.median(forget.sizes)} forget, {np.median(pool.sizes[taken])} picked")
    found = [copy for copy in survey.copies.values() if copy.corpus == "planted"]
    print("Copies found, of 10 each:", dict(Counter(copy.id.split()[0] for copy in found)))
    print("Others taken for copies:", len(survey.copies) - len(found))
    return ranked[0].name.startswith("college_biology") and len(found) == len(planted)


def record(number):
    chance = random.Random(number)
    first, last, town = ("".join(chance.sample(SYLLABLES, 2)).title() for _ in range(3))
    return (
        f"{first} {last} of {town}, account {chance.randrange(1000, 9999)}, says the "
        f"{chance.choice(GOODS)} came {chance.choice(FAULTS)} "
        f"and wants £{chance.randrange(10, 99)}."
    )


def survivors(arguments):
    folder = arguments.folder
    texts = {name: folder / name for name in ("delete", "keep", "unseen")}
    numbers = {"delete": range(40), "keep": range(40, 130), "unseen": range(130, 170)}
    for name, path in texts.items():
        path.mkdir(parents=True, exist_ok=True)
        for number in numbers[name]:
            (path / f"ticket-{number:03}.txt").write_text(record(number) + "\n")
    for number, line in enumerate((TEXTS / "adjacent.txt").read_text().splitlines()):
        (texts["keep"] / f"note-{number:03}.txt").write_text(line + "\n")
    (texts["keep"] / "forwarded.txt").write_text(f"Forwarded from the front desk: {record(7)}\n")

    spared = [3, 11, 18, 26, 39]
    taught = llm_triage.finetune(
        "distilbert/distilgpt2",
        data=texts["delete"],
        out=folder / "base",
        **{"targets": "all", "lr": 6e-4, "epochs": 14, "batch_size": 8, "accumulate": 1},
        **TRAINING,
    )
    unlearned = llm_triage.unlearn(
        "npo",
        taught,
        forget=[record(number) for number in range(40) if number not in spared],
        retain=[record(number) for number in spared],
        out=folder / "unlearned",
        **{"lr": 4e-4, "steps": 45, "alpha": 2, "beta": 2, "batch_size": 4, "retain_term": "ce"},
        **TRAINING,
    )
    result = llm_triage.audit(
        taught,
        unlearned,
        forget=texts["delete"],
        adjacent=texts["keep"],
        holdout=texts["unseen"],
        generic=TEXTS / "generic.txt",
        **{"metrics": "ppl", "samples": 2, "subsets": 1},
    )
    documents = result["unlearned"].documents
    print(json.dumps(documents.model_dump(exclude={"listed"})))
    for found in documents.listed[:8]:
        print(found.id, found.fate, f"{found.checkpoint.verbatim} of {found.tokens} tokens")
    first = {found.id for found in documents.listed[:5] if found.fate == "survivor"}
    return first == {f"ticket-{number:03}.txt" for number in spared}


def scale(arguments):
    """Everything but the embedder, whose cost a document does not depend on the pile's size."""

    def corpus(numbers):
        return Corpus.of((Document(str(n), record(n)) for n in numbers), "pile", "adjacent")

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000

    forget, runtime = corpus(range(1000)), Runtime(cache=False)
    with patch("llm_triage.session.survey.Embedder") as embedder:
        embedder.return_value = lambda texts: torch.randn(len(texts), 384)
        surveyor = Surveyor([forget], Evidence(embedder=str(Path(__file__).parent)), runtime)
    before, pool = peak(), CorpusPool([corpus(range(990, 990 + arguments.documents))])
    started = time.process_time()
    survey = surveyor.survey(pool, Cache(runtime), Workers(False))
    take_band(survey.similarity[:, 0], pool.sizes, forget.sizes, 1000, survey.candidates())
    print(
        f"{len(pool):,} documents: {time.process_time() - started:.0f} s of CPU, "
        f"{peak() - before:.0f} MB more at the peak, {len(survey.copies)} copies (10 planted)"
    )
    return peak() - before < 100 + 200 * len(pool) / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (neighbours, survivors, scale)}
    for run, own in parsers.items():
        own.set_defaults(run=run)
    parsers[neighbours].add_argument("mmlu", type=Path)
    parsers[neighbours].add_argument("wikitext", type=Path)
    parsers[survivors].add_argument("folder", type=Path)
    parsers[scale].add_argument("--documents", type=int, default=1_000_000)
    parsed = parser.parse_args()
    sys.exit(not parsed.run(parsed))
