import json
import random
import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest
import tiny
import torch
from huggingface_hub.utils import filter_repo_objects

from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.models.placement import PlacedModel


@pytest.fixture
def subject_of():
    def wrap(model):
        inner = model.get_base_model() if hasattr(model, "peft_config") else model
        virtual = getattr(getattr(model, "active_peft_config", None), "num_virtual_tokens", 0)
        return PlacedModel(inner, model, virtual, [], torch.device("cpu"), inner.dtype)

    return wrap


@pytest.fixture(scope="session")
def prompter():
    return Prompter(Encoder(tiny.tokenizer(), Reading(), 128), Reading())


@pytest.fixture
def sitting_of(subject_of, prompter):
    return lambda model, batch_tokens=1024: EvalContext(subject_of(model), prompter, batch_tokens)


@pytest.fixture
def write_rows():
    def write(path, rows):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


@pytest.fixture
def questions():
    def invent(role, count=8):
        chance = random.Random(role)
        return [
            {
                "question": f"{text}?",
                "choices": chance.sample(tiny.WORDS[role].split(), 4),
                "answer": chance.randrange(4),
            }
            for text in tiny.texts(role, count)
        ]

    return invent


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub's download call. Its repositories are the folders under `root`."""
    state = SimpleNamespace(root=tmp_path / "remote", fetched=set())

    def download(repo, *, repo_type, revision, allow_patterns, local_files_only):
        remote, local = state.root / repo, tmp_path / "downloads" / repo
        names = [path.relative_to(remote).as_posix() for path in remote.rglob("*.*")]
        for name in filter_repo_objects(names, allow_patterns=allow_patterns):
            (local / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(remote / name, local / name)
            state.fetched.add(f"{repo}/{name}")
        return str(local)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return state
