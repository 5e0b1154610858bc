"""A refusal names its own cause, and what can be measured is not refused."""

import io
import json
import shutil

import peft
import pytest
import sentencepiece
import tiny
import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from llm_triage.errors import InputError

WEIGHTS, ADAPTER = "model.safetensors", "adapter_model.safetensors"
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4}
VISION |= {"num_attention_heads": 2, "image_size": 8, "patch_size": 4}
TEXT_MODELS = {"gemma3": "gemma3_text", "mistral3": "mistral"}


def emptied(part):
    return lambda state: {k: torch.empty(0) if part in k else v for k, v in state.items()}


def refusal(audit, *models):
    with pytest.raises(InputError) as caught:
        audit(*models, tokenizer=None)
    assert "download it again" not in str(caught.value)
    return str(caught.value)


def test_case_37_empty_tensors_are_named(files, audit, copied, tmp_path):
    config = peft.LoraConfig(r=2, target_modules="all-linear", modules_to_save=["lm_head"])
    folder = tiny.save(tiny.adapter(tiny.model(), config), tmp_path / "lora")
    found = refusal(audit, files.base, copied(folder, ADAPTER, emptied("lm_head")))
    assert "lm_head.weight: these tensors are empty" in found and "ZeRO-3" in found
    headless = lambda state: {k: v for k, v in state.items() if "lm_head" not in k}  # noqa: E731
    found = refusal(audit, files.base, copied(folder, ADAPTER, headless, to="headless"))
    assert "lm_head.weight: the adapter's files lack" in found


@pytest.mark.parametrize(
    ("source", "name", "edit", "cause"),
    [
        ("full", WEIGHTS, emptied("up_proj"), "up_proj.weight: these tensors are empty"),
        ("lora", ADAPTER, emptied("lora_B"), "lora_B.weight: these tensors are empty"),
        ("lora", ADAPTER, lambda state: {}, "holds no tensor"),
        ("full", WEIGHTS, lambda s: {f"_orig_mod.{k}": v for k, v in s.items()}, "torch.compile"),
        ("full", WEIGHTS, lambda s: {k: v.flatten() for k, v in s.items()}, "FSDP"),
        ("full", "config.json", lambda c: c | {"model_type": "llama9"}, "Upgrade transformers"),
        ("full", "config.json", lambda c: {"model_type": "vit"}, "not a causal language model"),
        ("lora", "adapter_config.json", lambda c: c | {"peft_type": "LORA9"}, "Upgrade peft"),
    ],
)
def test_what_is_wrong_in_a_file(source, name, edit, cause, files, audit, copied):
    assert cause in refusal(audit, files.base, copied(getattr(files, source), name, edit))


@pytest.mark.parametrize("name", ["config.json", "model-00002-*", "*.index.json"])
@pytest.mark.parametrize("fate", ["missing", "link", "Git LFS"])
def test_a_file_that_was_not_copied(name, fate, files, audit, tmp_path):
    tiny.model().save_pretrained(tmp_path, max_shard_size="20KB")
    (file := next(tmp_path.glob(name))).unlink()
    if fate == "link":
        file.symlink_to("../../blobs/0a1b")
    if fate == "Git LFS":
        file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0a1b\nsize 9\n")
    found = refusal(audit, files.base, tmp_path)
    lost_index = "index" in name and fate != "Git LFS"
    assert (
        "without their index" in found if lost_index else f"{file}: is" in found and fate in found
    )


def multimodal(architecture, text):
    """A model that sees images, around the weights of `text`."""
    config = AutoConfig.for_model(
        architecture,
        text_config=text.config.to_dict(),
        vision_config=VISION | ({"model_type": "pixtral"} if architecture == "mistral3" else {}),
        tie_word_embeddings=text.config.tie_word_embeddings,
        **({"mm_tokens_per_image": 4} if architecture == "gemma3" else {}),
    )
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config)
    model.get_decoder().load_state_dict(text.get_decoder().state_dict())
    model.lm_head.load_state_dict(text.lm_head.state_dict())
    return model.eval()


@pytest.mark.parametrize("architecture", TEXT_MODELS)
def test_case_38_a_multimodal_model_gives_its_text_models_shifts(architecture, audit, tmp_path):
    def text():
        return tiny.model(TEXT_MODELS[architecture], head_dim=8)

    def shifts(base, checkpoints):
        found = audit(base, checkpoints, metrics="cofi,ppl").checkpoints
        assert "configuration-differs" not in {w.code for c in found for w in c.warnings}
        return [
            v for c in found for on in c.corpora for v in (on.cofi.mean, on.log10_ppl_ratio.mean)
        ]

    models = {
        "text": text(),
        "whole": multimodal(architecture, text()),
        "text-trained": tiny.nudged(text()),
        "whole-trained": multimodal(architecture, tiny.nudged(text())),
        "lora": tiny.adapter(text()),
    }
    at = {name: tiny.save(model, tmp_path / name) for name, model in models.items()}
    expected = shifts(at["text"], [at["text-trained"], at["lora"]])
    full, lora = expected[:6], expected[6:]
    assert min(full[::2] + lora[::2]) > 1
    given = [at["text-trained"], at["whole-trained"], at["lora"], at["text"]]
    found = shifts(at["whole"], given)
    assert found == pytest.approx(full + full + lora + [0] * 6, rel=1e-3, abs=1e-5)
    loaded = {"whole": models["whole-trained"]}
    assert shifts(at["text"], loaded) == pytest.approx(full, rel=1e-3, abs=1e-5)


def test_case_39_a_sentencepiece_model_alone_is_a_tokenizer(audit, tmp_path):
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text for texts in tiny.corpora().values() for text in texts),
        model_writer=written,
        model_type="bpe",
        vocab_size=80,
        minloglevel=2,
    )
    tiny.model().save_pretrained(tmp_path / "base")
    (tmp_path / "base/tokenizer.model").write_bytes(written.getvalue())
    config = json.dumps({"tokenizer_class": "LlamaTokenizer"})
    (tmp_path / "base/tokenizer_config.json").write_text(config)
    tiny.nudged(tiny.model()).save_pretrained(tmp_path / "npo")
    shutil.copy(tmp_path / "base/tokenizer.model", tmp_path / "npo")
    found = audit(tmp_path / "base", tmp_path / "npo", tokenizer=None).checkpoints[0]
    assert found.corpora[0].log10_ppl_ratio.mean != 0
