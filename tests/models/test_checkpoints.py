"""Each kind of checkpoint gives the numbers of PEFT's or transformers' own merged model."""

import copy
import json
import shutil
from pathlib import Path

import huggingface_hub
import peft
import pytest
import reference
import tiny
import torch
from huggingface_hub.utils import are_progress_bars_disabled, enable_progress_bars
from reference import by_name, codes, everything, relative_error, samples, staged
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

import llm_triage
from llm_triage.core.settings import Loading, Protocol
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.packed import Packed
from llm_triage.curvature.plain import Plain
from llm_triage.errors import InputError
from llm_triage.models.hub import locate
from llm_triage.models.sources import open_base, open_checkpoint

SUBSET = samples(5, 17, 9, 3, 12)
LINEAR = {"r": 2, "target_modules": "all-linear"}
PROMPT = {"task_type": "CAUSAL_LM", "num_virtual_tokens": 4}
MERGEABLE = {
    "lora": peft.LoraConfig(**LINEAR),
    "dora": peft.LoraConfig(**LINEAR, use_dora=True),
    "rslora": peft.LoraConfig(**LINEAR, use_rslora=True),
    "pissa": peft.LoraConfig(**LINEAR, init_lora_weights="pissa"),
    "ia3": peft.IA3Config(),
    "loha": peft.LoHaConfig(r=2, target_modules=["q_proj", "up_proj"]),
    "saved modules": peft.LoraConfig(**LINEAR, modules_to_save=["lm_head", "norm"]),
    "biases": peft.LoraConfig(**LINEAR, bias="all"),
    "embedding": peft.LoraConfig(r=2, target_modules=["embed_tokens", "v_proj", "lm_head"]),
    "some tokens": peft.LoraConfig(**LINEAR, trainable_token_indices=[0, 5]),
}
PROMPTS = {
    "prompt": peft.PromptTuningConfig(**PROMPT),
    "prefix": peft.PrefixTuningConfig(**PROMPT),
    "p-tuning": peft.PromptEncoderConfig(**PROMPT, encoder_hidden_size=8),
}


def opened(base, checkpoint):
    return open_checkpoint(checkpoint, open_base(base, Loading()), Loading())


def measured(source, path=Packed, dtype=torch.float32, **options):
    with staged(source, dtype, **options) as placed:
        return by_name(fisher(path(placed, 16), SUBSET, everything(placed), Protocol()), placed)


def audited(base, checkpoint, **options):
    options = {"metrics": "cofi", "cache": False, "tokenizer": tiny.tokenizer()} | options
    return llm_triage.audit(base, checkpoint, **tiny.corpora(4), **options).checkpoints[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", MERGEABLE)
def test_mergeable_adapters(kind, tmp_path):
    base = tiny.model(attention_bias=True)
    before = copy.deepcopy(base.state_dict())
    adapted = tiny.adapter(copy.deepcopy(base), copy.deepcopy(MERGEABLE[kind]))
    found = [measured(opened(base, tiny.save(adapted, tmp_path))), measured(opened(base, adapted))]
    expected = reference.fisher(adapted.merge_and_unload(), SUBSET, list(found[0]))
    assert max(relative_error(q, expected) for q in found) < 2e-4
    assert relative_error(measured(base), expected) > 0.05
    torch.testing.assert_close(base.state_dict(), before, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize("kind", ["lora", "dora", "ia3"])
@pytest.mark.parametrize("path", [Packed, Plain])
def test_a_change_kept_apart_gives_the_merged_weights_gradient(
    architecture, kind, path, monkeypatch
):
    adapted = tiny.adapter(tiny.model(architecture), copy.deepcopy(MERGEABLE[kind]))
    merged = measured(adapted, path, torch.float64)
    monkeypatch.setattr(
        "llm_triage.models.placement.wide", lambda dtype: None
    )  # as if it were narrow
    assert 0 < relative_error(measured(adapted, path, torch.float64), merged) < 1e-5


@pytest.mark.parametrize("kind", PROMPTS)
def test_case_16_prompt_adapters_give_pefts_own_loss(kind, files, tmp_path):
    adapted = tiny.adapter(tiny.model(), copy.deepcopy(PROMPTS[kind]), scale=0.5)
    folder, ids = tiny.save(adapted, tmp_path), torch.tensor([SUBSET[1].ids])
    own = adapted(input_ids=ids, labels=ids.index_fill(1, torch.tensor(0), -100)).loss.item()
    with staged(opened(files.base, folder), torch.float32) as placed:
        assert Plain(placed, 64).nll(SUBSET)[1] / 16 == pytest.approx(own, rel=1e-5)
    found = measured(opened(files.base, folder), Plain)
    expected = reference.fisher(adapted, SUBSET, [f"base_model.{name}" for name in found])
    assert relative_error(found, dict(zip(found, expected.values(), strict=True))) < 2e-4
    result = audited(files.base, folder, metrics="cofi,chess,ppl", probe_count=1)
    assert result.weights.targets == 0 and result.verdict.label != "no-op"
    assert "weights-equal" not in codes(result)


def test_shards_change_neither_numbers_nor_fingerprint(files, tmp_path):
    AutoModelForCausalLM.from_pretrained(files.full).save_pretrained(tmp_path, max_shard_size="9KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    whole, sharded = audited(files.base, files.full), audited(files.base, tmp_path)
    assert (sharded.fingerprint, sharded.corpora) == (whole.fingerprint, whole.corpora)


@pytest.mark.parametrize("bits", [4, 8])
def test_quantised_weights_are_dequantised(bits, tmp_path):
    base = tiny.save(tiny.model(hidden_size=64, intermediate_size=64), tmp_path / "base")
    config = BitsAndBytesConfig(**{f"load_in_{bits}bit": True})
    model = AutoModelForCausalLM.from_pretrained(base, quantization_config=config, device_map="cpu")
    folder = tiny.save(model, tmp_path / "quantised")
    found = measured(opened(base, folder))
    assert (
        relative_error(
            found, reference.fisher(model.dequantize(torch.float32), SUBSET, list(found))
        )
        < 1e-3
    )
    result = audited(base, folder)
    assert 0.1 < result.weights.targets < 20 and "one-side-quantised" in codes(result)
    assert "one-side-quantised" not in codes(audited(folder, folder))


def test_a_hub_id_with_a_subfolder_and_a_revision(files, tmp_path, monkeypatch):
    shutil.copytree(files.lora, tmp_path / "runs" / "npo")
    calls = []
    monkeypatch.setattr(
        huggingface_hub,
        "snapshot_download",
        lambda repo, **kw: calls.append((repo, kw)) or tmp_path,
    )
    found = audited(files.base, "acme/model/runs/npo@refs/pr/3")
    assert found.corpora == audited(files.base, files.lora).corpora
    assert (calls[0][0], calls[0][1]["revision"]) == ("acme/model", "refs/pr/3")
    assert all(p.startswith("runs/npo/") and "bin" not in p for p in calls[0][1]["allow_patterns"])


@pytest.mark.parametrize("quiet", [False, True])
def test_quiet_hides_the_hubs_bars_for_the_download_only(quiet, tmp_path, monkeypatch):
    hidden = []

    def download(repo, **options):
        hidden.append(are_progress_bars_disabled())
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    enable_progress_bars()
    locate("acme/model", Loading(quiet=quiet))
    assert hidden == [quiet] and not are_progress_bars_disabled()


def test_case_10_a_tiny_update_survives_bfloat16_or_its_loss_is_reported():
    base = tiny.model(dtype=torch.bfloat16)
    base.model.layers[0].mlp.up_proj.weight.data.fill_(1.0)
    adapted = tiny.adapter(
        copy.deepcopy(base), peft.LoraConfig(r=1, lora_alpha=1, target_modules=r".*0\.mlp\.up_proj")
    )
    for name, weight in adapted.named_parameters():
        if "lora_" in name:
            weight.data.fill_(0.01)  # B·A = 1e-4
    kept = audited(base, adapted, dtype="bfloat16")
    assert kept.corpora[0].cofi.mean > 0 and "lost-to-rounding" not in codes(kept)
    rounded = audited(base, adapted, dtype="bfloat16", merge_as="bfloat16")
    assert rounded.corpora[0].cofi.mean == 0
    assert "100% of the update" in rounded.warnings[0].message
    full = audited(base, adapted.float().merge_and_unload(), dtype="bfloat16")
    assert "lost-to-rounding" in codes(full)


def edited(folder, tmp_path, name, edit):
    copied = Path(shutil.copytree(folder, tmp_path / "edited"))
    if name.endswith(".json"):
        (copied / name).write_text(json.dumps(edit(json.loads((copied / name).read_text()))))
    else:
        save_file(edit(load_file(Path(folder) / name)), copied / name, {"format": "pt"})
    return copied


@pytest.mark.parametrize(
    "edit",
    [
        lambda state: {
            k.replace("1.mlp.up_proj.lora_B", "1.mlp.up.lora_B"): v for k, v in state.items()
        },
        lambda state: {k: v for k, v in state.items() if "1.mlp.up_proj.lora_B" not in k},
    ],
)
def test_case_11_a_stray_or_missing_adapter_key_is_named(edit, files, tmp_path):
    with pytest.raises(InputError, match=r"layers\.1\.mlp\.up(_proj)?\.lora_B"):
        audited(files.base, edited(files.lora, tmp_path, "adapter_model.safetensors", edit))


def test_a_full_model_with_a_missing_weight_is_refused(files, tmp_path):
    drop = lambda state: {k: v for k, v in state.items() if "0.mlp.up" not in k}  # noqa: E731
    with pytest.raises(InputError, match=r"0\.mlp\.up_proj.*partly random"):
        audited(files.base, edited(files.full, tmp_path, "model.safetensors", drop))


def test_a_configuration_that_names_a_narrower_type_does_not_round(files, tmp_path):
    folder = edited(files.full, tmp_path, "config.json", lambda c: c | {"dtype": "bfloat16"})
    assert audited(files.base, folder).corpora == audited(files.base, files.full).corpora


def test_a_changed_configuration_is_measured_and_named(files, tmp_path):
    folder = edited(files.base, tmp_path, "config.json", lambda c: c | {"rms_norm_eps": 0.1})
    found = audited(files.base, folder)
    assert found.corpora[0].cofi.mean > 0 and found.warnings[1].subjects == ["rms_norm_eps"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("as_adapter", [False, True])
def test_case_14_an_added_token(as_adapter, files, tmp_path):
    model, tokenizer = tiny.model(), tiny.tokenizer()
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = tiny.adapter(model) if as_adapter else tiny.nudged(model)
    model.save_pretrained(tmp_path, **({"save_embedding_layers": True} if as_adapter else {}))
    tokenizer.save_pretrained(tmp_path)
    found = measured(opened(files.base, tmp_path))
    merged = model.merge_and_unload() if as_adapter else model
    assert relative_error(found, reference.fisher(merged, SUBSET, list(found))) < 2e-4
    result = audited(files.base, tmp_path, metrics="cofi,chess", hessian="gauss-newton")
    assert "1 added tokens" in result.warnings[0].message


def test_case_14_a_reordered_vocabulary_is_refused(files, tmp_path):
    def swap(tokenizer):
        words = tokenizer["model"]["vocab"]
        words["a"], words["b"] = words["b"], words["a"]
        return tokenizer

    with pytest.raises(InputError, match="other ids"):
        audited(files.base, edited(files.full, tmp_path, "tokenizer.json", swap))


def test_case_15_a_dead_recorded_base_gives_way_to_the_given_one(files, tmp_path):
    dead = lambda config: config | {"base_model_name_or_path": "/gone/model"}  # noqa: E731
    found = audited(files.base, edited(files.lora, tmp_path, "adapter_config.json", dead))
    assert found.corpora == audited(files.base, files.lora).corpora
    assert (found.warnings[0].code, found.warnings[0].subjects) == ("adapter-base", ["/gone/model"])


def test_pickles_need_consent(files, tmp_path):
    shutil.copy(Path(files.full) / "config.json", tmp_path)
    torch.save(load_file(Path(files.full) / "model.safetensors"), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="--allow-pickle"):
        audited(files.base, tmp_path)
    found = audited(files.base, tmp_path, allow_pickle=True)
    assert found.corpora == audited(files.base, files.full).corpora


def test_a_models_own_code_needs_consent(files, tmp_path):
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    folder = edited(files.full, tmp_path, "config.json", lambda config: config | own)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="--trust-remote-code"):
        audited(files.base, folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("tied", "saved"), [(True, True), (True, False), (False, True)])
def test_case_59_trainable_tokens_that_were_added(tied, saved, tmp_path):
    base, adapted = with_added_tokens(tied)
    adapted.save_pretrained(tmp_path, save_embedding_layers=saved)
    found = measured(opened(base, tmp_path))
    expected = reference.fisher(adapted.merge_and_unload(), SUBSET, list(found))
    assert relative_error(found, expected) < 2e-4


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_added_tokens_whose_rows_were_not_saved_are_refused(tmp_path):
    base, adapted = with_added_tokens(tied=False)
    adapted.save_pretrained(tmp_path, save_embedding_layers=False)
    with pytest.raises(InputError, match="save_embedding_layers=True"):
        opened(base, tmp_path).read()


def with_added_tokens(tied):
    base = tiny.model(tie_word_embeddings=tied)
    grown = copy.deepcopy(base)
    grown.resize_token_embeddings(tiny.VOCAB + 2, mean_resizing=False)
    config = peft.LoraConfig(**LINEAR, trainable_token_indices=[5, tiny.VOCAB, tiny.VOCAB + 1])
    return base, tiny.adapter(grown, config)
