import pytest
import tiny
import torch
from transformers import AutoConfig, AutoModel

from llm_triage.core.settings import Loading
from llm_triage.errors import InputError
from llm_triage.models.embedder import Embedder


def test_a_batch_gives_each_texts_own_unit_mean(tmp_path):
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = AutoConfig.for_model("bert", vocab_size=tiny.VOCAB, num_hidden_layers=1, **shape)
    model = AutoModel.from_config(config).eval()
    texts = [*tiny.texts(count=4), "long " * 200]
    means = [
        model(tiny.tokenizer()(text, return_tensors="pt").input_ids[:, :512])[0][0].mean(0)
        for text in texts
    ]
    found = Embedder(tiny.save(model, tmp_path), Loading(device="cpu"))(texts, batch_size=3)
    torch.testing.assert_close(found, torch.stack([mean / mean.norm() for mean in means]))
    assert not found.requires_grad


def test_a_folder_without_weights_is_refused(tmp_path):
    with pytest.raises(InputError, match="Name a sentence embedder"):
        Embedder(str(tmp_path), Loading())
