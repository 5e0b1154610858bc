import pytest
import torch

from llm_triage.models.stage import Subject


@pytest.fixture
def subject_of():
    def wrap(model):
        inner = model.get_base_model() if hasattr(model, "peft_config") else model
        virtual = getattr(getattr(model, "active_peft_config", None), "num_virtual_tokens", 0)
        return Subject(inner, model, virtual, [], torch.device("cpu"), inner.dtype)

    return wrap
