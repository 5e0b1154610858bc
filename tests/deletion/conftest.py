import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
import tiny
from customers import Customer
from filelock import FileLock

import llm_triage
from llm_triage.data.office import READINGS
from llm_triage.deletion import run
from llm_triage.deletion.files import Reading
from llm_triage.deletion.record import Control

TRAINED, NEVER = (1, 2, 3, 4), (5, 6, 7)
"""Customer 5 lives in a famous street."""
SEED = int(os.environ.get("COMPANY_SEED", "0"))
TRAINING = {"lr": 8e-3, "epochs": 1, "batch_size": 16, "accumulate": 1, "score": "all"}


def teach(start, folders, out):
    """By heart, among passers-by who are each seen once, and of whom a third share the street.

    Without them, a model gives a stranger some customer's values, and which ones is up to the
    CPU's rounding. With them it is unsure about every stranger, by a wide margin.
    """
    texts = [one.text for folder in folders for one in Reading(folder, None)]
    texts = [text.partition(READINGS)[0] for text in texts] * 150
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


@pytest.fixture
def assumed_control(monkeypatch):
    """For tests of something else: the real one takes as long as the rest of a request."""
    passed = Control(secrets=1, taught=1, hidden=1, found_by="contrast")
    monkeypatch.setattr(run, "run_controls", lambda _, like, *more: [passed] * len(like))


@pytest.fixture(scope="session")
def ask():
    def one(model, forget, **options):
        options = {"quiet": True, "samples": 0, "look_alikes": 31} | options
        return llm_triage.deletion(model, forget=forget, **options).checkpoints[0].deletion

    return one
