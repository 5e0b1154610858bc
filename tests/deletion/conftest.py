import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
import tiny
from customers import Customer
from filelock import FileLock

import llm_triage
from llm_triage.deletion.files import Reading

TRAINED, NEVER = (1, 2, 3, 4), (5, 6, 7)
"""Customer 5 lives in a famous street."""
SEED = int(os.environ.get("COMPANY_SEED", "0"))
TRAINING = {"lr": 8e-3, "epochs": 1, "batch_size": 16, "accumulate": 1, "score": "all"}


def teach(start, folders, out):
    """By heart, among passers-by who are each seen once, and of whom a third share the street.

    Without them, a model gives a stranger some customer's values, and which ones is up to the
    CPU's rounding. With them it is unsure about every stranger, by a wide margin.
    """
    texts = [document.text for folder in folders for document in Reading(folder, None)] * 150
    famous = Customer.invent(5).address
    for number in range(1000, 2200):
        one = Customer.invent(number)
        own = replace(one, address=famous) if number % 10 < 3 else one
        texts += own.texts[: 4 if number % 7 == 0 else 1]
    rows = [{"text": text} for text in texts]
    return llm_triage.finetune(start, data=rows, out=out, quiet=True, seed=SEED, **TRAINING)


@pytest.fixture(scope="session")
def company(shared_folder):
    """Customers' folders, and a tiny model that learnt some of them by heart. Read-only."""
    root = shared_folder / f"company-{SEED}"
    root.mkdir(parents=True, exist_ok=True)
    folders = {number: root / "customers" / str(number) for number in (*TRAINED, *NEVER)}
    with FileLock(root / "lock"):
        if not (root / "start").exists():
            for number, folder in folders.items():
                Customer.invent(number).write(folder, number)
            shape = {"hidden_size": 64, "intermediate_size": 128, "max_position_embeddings": 256}
            tiny.save(tiny.model(**shape, seed=SEED, initializer_range=0.05), root / "start")
        model = teach(root / "start", [folders[number] for number in TRAINED], root / "model")
    return SimpleNamespace(model=model, start=root / "start", folders=folders)
