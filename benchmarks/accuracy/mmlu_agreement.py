"""Do the audit's multiple-choice accuracies equal those of a plain scoring loop?

    python -m benchmarks.accuracy.mmlu_agreement FOLDER_OF_MMLU_TEST_CSVS [SUBJECT...]

The plain loop shares no code with the package: the csv module, one question at a time.
"""

import csv
import sys
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from llm_triage.core.settings import Loading, Reading
from llm_triage.data.encoding import Encoder
from llm_triage.data.questions import find_sources, read_set
from llm_triage.inference.multiple_choice import MultipleChoiceTask
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.models.placement import Placement
from llm_triage.models.sources import open_base
from llm_triage.models.targets import find_targets

MODEL = "HuggingFaceTB/SmolLM2-135M"


@torch.no_grad()
def plain_marks(model, tokenizer, path):
    topic = path.stem.removesuffix("_test").replace("_", " ")
    letters = [tokenizer.encode(f" {letter}", add_special_tokens=False) for letter in "ABCD"]
    assert all(len(ids) == 1 for ids in letters)
    marks = []
    with path.open(newline="", encoding="utf-8") as file:
        for question, a, b, c, d, answer in csv.reader(file):
            prompt = (
                f"The following are multiple choice questions (with answers) about {topic}.\n\n"
                f"{question.strip()}\nA. {a}\nB. {b}\nC. {c}\nD. {d}\nAnswer:"
            )
            inputs = tokenizer(prompt, return_tensors="pt")
            logits = model(**inputs, logits_to_keep=1).logits[0, -1]
            marks.append(float("ABCD"[logits[[ids[0] for ids in letters]].argmax()] == answer))
    return marks


def main(folder, *subjects):
    paths = [Path(folder, f"{subject}_test.csv") for subject in subjects]
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    prompter = Prompter(Encoder(tokenizer, Reading(), 1024), Reading())
    source = open_base(MODEL, Loading())
    placement = Placement(
        find_targets(source.shape), [torch.device("cpu")], torch.float32, "float32"
    )
    differing = 0
    print("subject, questions, audit, plain loop, marks that differ, audit s, plain s")
    with placement.open(source.read()) as subject:
        for path in paths or sorted(Path(folder).glob("*_test.csv")):
            given = {"forget": [str(path)], "adjacent": [], "generic": []}
            (found,) = find_sources(given, None, None, Loading())
            started = time.monotonic()
            exam = MultipleChoiceTask([read_set(found, None, 0)], prompter)
            (ours,) = exam.marks(EvalContext(subject, prompter, 1024))
            between = time.monotonic()
            theirs = plain_marks(model, tokenizer, path)
            differing += (apart := sum(a != b for a, b in zip(ours, theirs, strict=True)))
            print(
                f"{found.name}, {len(ours)}, {sum(ours) / len(ours):.4f}, "
                f"{sum(theirs) / len(theirs):.4f}, {apart}, {between - started:.0f}, "
                f"{time.monotonic() - between:.0f}",
                flush=True,
            )
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
