from contextlib import contextmanager

import pytest
import tiny
import torch

from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.models.placement import Placement
from llm_triage.models.targets import find_targets
from llm_triage.models.weights import Weights


@pytest.fixture(scope="session")
def prompter():
    return Prompter(Encoder(tiny.tokenizer(), Reading(), 128), Reading())


@pytest.fixture
def placed(prompter):
    @contextmanager
    def context(model, batch_tokens=512):
        weights = model if isinstance(model, Weights) else Weights(model)
        matrices = find_targets(weights.model)
        placement = Placement(matrices, [torch.device("cpu")], torch.float32, "float32")
        with placement.open(weights) as on:
            yield EvalContext(on, prompter, batch_tokens)

    return context


@pytest.fixture
def samples_of(prompter):
    def samples(role, count=12, seed=0):
        return [prompter.continuation("", text, 99) for text in tiny.texts(role, count, seed)]

    return samples
