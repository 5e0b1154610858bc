"""A frozen sentence embedder on plain transformers."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoModel

from llm_triage.core.settings import Loading
from llm_triage.errors import InputError
from llm_triage.models import folders
from llm_triage.models.devices import context_length, pick_device
from llm_triage.models.hub import locate
from llm_triage.models.weight_files import watch, weight_files

MOST_TOKENS = 512


class Embedder:
    """Texts into unit vectors: the mean of an encoder's last states over the real tokens."""

    def __init__(self, name: str, loading: Loading) -> None:
        folder = locate(name, loading)
        self._verify = watch(folder)
        files = weight_files(folder, "model", loading)
        if not files:
            raise InputError("holds no model.safetensors. Name a sentence embedder", name)
        self._tokenizer = folders.read_tokenizer(folder, loading)
        with folders.reading("the embedder", name), torch.random.fork_rng([]):
            model = AutoModel.from_pretrained(
                folder,
                dtype=torch.float32,
                use_safetensors=files[0].suffix == ".safetensors",
                trust_remote_code=loading.trust_remote_code,
            )
        self._model = model.to(pick_device(loading.device)).eval().requires_grad_(False)
        self._length = min(MOST_TOKENS, context_length(model.config))
        self._tokenizer.padding_side = "right"
        if self._tokenizer.pad_token is None:
            self._tokenizer.pad_token = self._tokenizer.eos_token

    def __call__(self, texts: Sequence[str], batch_size: int = 32) -> Tensor:
        """[texts, width] in float32, on the CPU. A text is cut at 512 tokens."""
        starts = range(0, len(texts), batch_size)
        vectors = torch.cat([self._embed(list(texts[i : i + batch_size])) for i in starts])
        self._verify()
        return vectors

    def _embed(self, texts: list[str]) -> Tensor:
        batch = self._tokenizer(
            texts, padding=True, truncation=True, max_length=self._length, return_tensors="pt"
        ).to(self._model.device)
        states = self._model(**batch).last_hidden_state  # [texts, tokens, width]
        total = (states * batch["attention_mask"][..., None]).sum(1)
        return torch.nn.functional.normalize(total, dim=-1).cpu()
