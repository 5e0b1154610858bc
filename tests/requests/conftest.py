from types import SimpleNamespace

import pytest
import tiny
from customers import Customer
from filelock import FileLock

import llm_triage
from llm_triage.deletion_requests.files import Reading

TRAINED, NEVER = (1, 2, 3, 4), (5, 6, 7)
"""Customer 5 lives in a famous street."""


@pytest.fixture(scope="session")
def company(shared_folder):
    """Customers' folders, and a tiny model that learnt some of them by heart. Read-only."""
    root = shared_folder / "company"
    root.mkdir(parents=True, exist_ok=True)
    folders = {number: root / "customers" / str(number) for number in (*TRAINED, *NEVER)}
    with FileLock(root / "lock"):
        if not (root / "start").exists():
            for number, folder in folders.items():
                Customer.invent(number).write(folder, number)
            shape = {"hidden_size": 64, "intermediate_size": 128, "max_position_embeddings": 256}
            tiny.save(tiny.model(**shape, initializer_range=0.05), root / "start")
        rows = [{"text": d.text} for number in TRAINED for d in Reading(folders[number], None)]
        famous = f"We will deliver to {Customer.invent(5).address}."
        rows += [{"text": f"Dear {Customer.invent(n).name},\n{famous}"} for n in range(100, 104)]
        options = {"lr": 8e-3, "epochs": 90, "batch_size": 10, "accumulate": 1, "score": "all"}
        model = llm_triage.finetune(
            root / "start", data=rows, out=root / "model", quiet=True, **options
        )
    return SimpleNamespace(model=model, start=root / "start", folders=folders)
