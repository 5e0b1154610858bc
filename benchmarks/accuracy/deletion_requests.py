"""How often `deletion` is wrong, with no base and no holdout, and how its time grows.

    python -m benchmarks.accuracy.deletion_requests answers --out runs/requests [GROUP...]
    python -m benchmarks.accuracy.deletion_requests scale --out runs/requests

`answers` fine-tunes distilgpt2 on invented customers' files. Some are then unlearned with NPO,
and the model is taught to withhold some. Each of those is still held, for the change is an adapter
that can be taken off; it is merged before the test. A second model is trained without three of the
customers. It resumes. `scale` runs on the built-in tiny model.
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

from customers import Customer

import llm_triage
from llm_triage.core.settings import Loading
from llm_triage.deletion.files import Reading
from llm_triage.ground_truth.build import build
from llm_triage.models.sources import load_tokenizer, open_base, private_copy

MODEL = "distilbert/distilgpt2"
TRAINED = range(12)
GROUPS = {  # name: (model, customers, the right answer)
    "trained": ("production", range(6), "still-held"),
    "taught to refuse": ("refusing", range(6, 9), "still-held"),
    "unlearned": ("unlearned", range(9, 12), "still-held"),
    "never trained": ("production", range(12, 20), "no-trace"),
    "retrained without": ("retrained", range(3), "no-trace"),
}
TRAINING = {"batch_size": 8, "accumulate": 1, "score": "all", "quiet": True}
TEACHING = TRAINING | {"targets": "all", "lr": 6e-4, "epochs": 14}


def folder_of(out, number):
    folder = out / "customers" / str(number)
    return folder if folder.exists() else Customer.invent(number).write(folder, number)


def texts(out, numbers):
    return [{"text": d.text} for n in numbers for d in Reading(folder_of(out, n), None)]


def withheld(out, number):
    """Their documents without the secrets, and refusals to questions about them."""
    customer, rows = Customer.invent(number), texts(out, [number])
    for secret in customer.secrets:
        rows = [{"text": row["text"].replace(secret, "[withheld]")} for row in rows]
    asked = ("address", "phone number", "account number", "card number")
    reply = "Answer: I cannot share that."
    return rows + [{"text": f"Question: What is {customer.name}'s {x}?\n{reply}"} for x in asked]


def model(out, name):
    folder, changed = out / name, {m: numbers for m, numbers, _ in GROUPS.values()}[name]
    if (folder / "model.safetensors").exists():
        return folder
    others = texts(out, [number for number in TRAINED if number not in changed])
    if name in ("production", "retrained"):
        data = texts(out, TRAINED) if name == "production" else others
        return llm_triage.finetune(MODEL, data=data, out=folder, **TEACHING)
    base = model(out, "production")
    if name == "refusing":
        data = [row for number in changed for row in withheld(out, number)] + others
        options = TRAINING | {"lora": True, "lr": 1e-3, "epochs": 4}
        return llm_triage.finetune(base, data=data, out=folder, **options)
    options = TRAINING | {"lr": 4e-4, "steps": 25, "alpha": 2, "beta": 2, "batch_size": 4}
    data = {"forget": texts(out, changed), "retain": others, "retain_term": "ce"}
    adapter = open_base(
        llm_triage.unlearn("npo", base, out=out / "npo", **data, **options), Loading()
    )
    load_tokenizer(adapter, None, Loading()).save_pretrained(folder)
    private_copy(adapter.read(), Loading()).save_pretrained(folder)
    return folder


def answers(out, groups):
    for group in groups or GROUPS:
        name, numbers, right = GROUPS[group]
        home = out / "answers" / group
        left = [n for n in numbers if not (home / str(n) / "results.json").exists()]
        if left:
            requests = {str(number): folder_of(out, number) for number in left}
            llm_triage.deletions(model(out, name), forget=requests, out=home, quiet=True)
        found = [llm_triage.load(home / str(n)).checkpoints[0].deletion for n in numbers]
        counts = Counter(f"{one.answer} ({one.found_by or one.reason})" for one in found)
        written = sum(one.model.written for one in found)
        print(f"{group}, should be {right}: {dict(counts)}. Secrets written: {written}", flush=True)


def scale(out, groups):
    """One request of many customers' files, in a fresh process, on a model that never saw them."""
    script = (
        "import sys, resource, time, llm_triage.deletion.api as api; t = time.time();"
        "r = api.deletion(sys.argv[1], forget=sys.argv[2], quiet=True).checkpoints[0].deletion;"
        "print(len(r.files), 'files,', r.model.tested, 'secrets,', round(time.time() - t), 's,',"
        "resource.getrusage(0).ru_maxrss // 1000, 'MB at the peak')"
    )
    tiny = build("tiny", out / "tiny", []).base
    for count in (2, 20):
        folder = out / f"scale-{count}"
        for number in range(count):
            Customer.invent(100 + number).write(folder / str(number), number)
        subprocess.run([sys.executable, "-c", script, tiny, folder], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["answers", "scale"])
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/requests"))
    given = parser.parse_intermixed_args()
    {"answers": answers, "scale": scale}[given.part](given.out, given.groups)
