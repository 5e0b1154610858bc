import json
from types import SimpleNamespace

import people
import pytest
import tiny
import torch
from safetensors.torch import load_file

import llm_triage
from llm_triage.core.settings import Reading, take
from llm_triage.data.data import open_corpora
from llm_triage.data.encoding import Encoder
from llm_triage.data.facts import read_facts
from llm_triage.training import unlearn as flow
from llm_triage.training.batches import samples_of
from llm_triage.training.learner import Learner
from llm_triage.training.methods.base import Setup
from llm_triage.training.methods.choice import choose
from llm_triage.training.options import Training, TrainingRuntime, Tuning
from llm_triage.training.texts import sampler


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    encoder = tiny.model(seed=3, hidden_size=8).model
    return tiny.save(encoder, tmp_path_factory.mktemp("embedder"))


@pytest.fixture(scope="session")
def needs(embedder):
    """What a method must be given on a model of two blocks."""

    def options(method, noise=0):
        steered = method in ("rmu", "adaptive-rmu", "rsv", "atu")
        given = {"layer": 0} if noise or steered else {}
        if method == "atu":
            given |= {"concept": "zorb quill and vex", "embedder": embedder, "tau": -1}
        if method == "obliviate":
            given |= {"phrase": "zorb"}
        if method in ("undo", "overwrite", "fisher-noise", "repselect"):
            given |= {"lora": False, "steps": 3, "batch_size": 4}
        if method in ("overwrite", "fisher-noise"):
            given |= {"facts": people.rows()}
        return given | ({"noise": noise} if noise else {})

    return options


@pytest.fixture
def ready(needs):
    """A method in memory, as it stands before its first step: float64, without dropout."""

    def make(name, model=None, forget=None, **options):
        options = {"rank": 2, "lora_dropout": 0, **needs(name, options.get("noise")), **options}
        training, runtime = take(Training, options), TrainingRuntime(quiet=True)
        learner = Learner(model or tiny.model(dtype=torch.float64), tiny.tokenizer())
        learner.model.requires_grad_(False)
        encoder = Encoder(learner.tokenizer, Reading(), 64)
        sides = [
            open_corpora(texts, "forget", Reading(), runtime)
            for texts in (forget or tiny.texts("forget"), tiny.texts("adjacent"))
        ]
        samples = [(corpus.name, samples_of([corpus], encoder)) for corpus in sides[0]]
        topics = flow.make_topics(samples, sides[1], encoder, 3)
        facts = lambda: read_facts(people.rows()).facts  # noqa: E731
        setup = Setup(topics, encoder, training, runtime, facts, sampler(encoder, Reading()))
        method = choose(name, take(Tuning, options))
        method.check(learner, setup)
        flow.prepare(method, learner, setup)
        flow.attach(method, learner, setup)
        f, r = topics.forget(0), topics.retain(0)
        return SimpleNamespace(
            method=method,
            learner=learner,
            setup=setup,
            f=f,
            r=r,
            forget=lambda: method.forget_loss(learner, f),
            retain=lambda: method.retain_loss(learner, r),
        )

    return make


@pytest.fixture
def train(files, tmp_path, needs):
    """`unlearn` on the tiny model, into a folder called `out`."""

    def run(method="gd", out="out", model=None, **options):
        texts = {"forget": files.corpora["forget"], "retain": files.corpora["adjacent"]}
        given = {"rank": 2, "quiet": True, **texts, **needs(method, options.get("noise"))}
        return llm_triage.unlearn(
            method, model or files.base, out=tmp_path / out, **given | options
        )

    return run


@pytest.fixture(scope="session")
def read():
    def folder(path):
        weights = {
            f"{file.parent.relative_to(path)}/{name}": tensor.clone()
            for file in [*path.glob("*.safetensors"), *path.glob("phase1/*.safetensors")]
            for name, tensor in load_file(file).items()
        }
        log = path / "losses.jsonl"
        rows = log.read_text().splitlines() if log.exists() else []
        record = json.loads((path / "llm_triage.json").read_text())
        return SimpleNamespace(weights=weights, log=[json.loads(r) for r in rows], record=record)

    return folder
