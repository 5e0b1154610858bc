import json
import random
from types import SimpleNamespace

import pytest
import tiny
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

TOPICS = {
    "near": "zorb quill vex jinx wyvern fjord zinc quilt vox jade",
    "middle": "zorb quill zinc quilt vox jade wagon field quota spine",
    "far": tiny.WORDS["generic"],
}


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    """An encoder without layers, so a text's vector is its bag of words."""
    words = ["?", *sorted({word for text in tiny.WORDS.values() for word in text.split()})]
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    config = BertConfig(
        vocab_size=len(words), hidden_size=64, num_hidden_layers=0, num_attention_heads=1
    )
    model = BertModel(config)
    with torch.no_grad():
        model.embeddings.word_embeddings.weight.copy_(torch.eye(len(words), 64))
        model.embeddings.position_embeddings.weight.zero_()
        model.embeddings.token_type_embeddings.weight.zero_()
    folder = tmp_path_factory.mktemp("embedder")
    model.save_pretrained(folder)
    PreTrainedTokenizerFast(tokenizer_object=core, pad_token="?").save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def pool(tmp_path_factory):
    """Twelve documents of each topic, and one copy of a forget document."""
    chance = random.Random(0)
    rows = [
        {"id": f"{topic}-{n}", "text": " ".join(chance.sample(words.split(), chance.randint(5, 8)))}
        for n in range(12)
        for topic, words in TOPICS.items()
    ]
    rows.append({"id": "copy", "text": tiny.texts("forget")[3].upper() + "!"})
    path = tmp_path_factory.mktemp("pile") / "kept.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return SimpleNamespace(path=str(path), rows=rows)


@pytest.fixture(scope="session")
def options(files, embedder):
    """Keywords of a small audit, less its adjacent corpus."""
    roles = {role: files.corpora[role] for role in ("forget", "generic")}
    return roles | {"embedder": embedder, "metrics": "cofi", "samples": 6, "quiet": True}


@pytest.fixture(scope="session")
def run(files, options, pool, tmp_path_factory):
    """A finished audit with --retain, --documents and --holdout. Read-only."""
    import llm_triage

    out, holdout = tmp_path_factory.mktemp("run"), tiny.texts("forget", seed=1)
    result = llm_triage.audit(
        files.base,
        [files.full, files.lora],
        **options | {"retain": pool.path, "holdout": holdout, "out": out, "cache": False},
    )
    return SimpleNamespace(out=out, results=result.results, holdout=holdout)
