"""Everything in a checkpoint's files is used, or the user is told."""

import copy
import json
import os
import shutil
from pathlib import Path

import peft
import pytest
import tiny
import torch
from safetensors.torch import load_file, save_file

from llm_triage.core.settings import Loading
from llm_triage.errors import InputError, UnmetError
from llm_triage.models.sources import open_base

WEIGHTS, ADAPTER = "model.safetensors", "adapter_model.safetensors"
UP = "model.layers.1.mlp.up_proj"
ANY = "corpora.forget.log10_ppl_ratio.mean>-99"


def trained(scale=0.05, **options):
    return tiny.nudged(tiny.model(**options), scale, only=lambda name, _: "proj" in name)


def lora(**options):
    return peft.LoraConfig(r=2, target_modules="all-linear", **options)


@pytest.mark.parametrize("index", [True, False])
def test_case_25_an_old_file_beside_newer_shards_is_refused(index, files, audit, tmp_path):
    trained(1e-5).save_pretrained(tmp_path)
    trained().save_pretrained(tmp_path, max_shard_size="9KB")
    if not index:
        (tmp_path / f"{WEIGHTS}.index.json").unlink()
    with pytest.raises(InputError, match=r"model\.safetensors, model-00001-of.*two saves"):
        audit(files.base, tmp_path)


@pytest.mark.parametrize("order", [("1GB", "9KB"), ("9KB", "1GB"), ("9KB", "20KB")])
def test_saving_again_is_no_fault_where_nothing_old_is_left(order, files, audit, tmp_path):
    trained(0.05 if order[0] == "1GB" else 1e-5).save_pretrained(tmp_path, max_shard_size=order[0])
    trained().save_pretrained(tmp_path, max_shard_size=order[1])
    found, clean = audit(files.base, {"again": tmp_path, "clean": files.full}).checkpoints
    assert found.fingerprint == clean.fingerprint
    assert [warning.code for warning in found.warnings] == ["same-weights"]


def test_a_newer_index_whose_shards_were_not_copied_is_named(files, said, copied, tmp_path):
    folder = copied(files.base)
    trained().save_pretrained(tmp_path / "new", max_shard_size="9KB")
    index = shutil.copy(tmp_path / "new" / f"{WEIGHTS}.index.json", folder)
    os.utime(folder / WEIGHTS, (0, 0))
    assert said(files.base, folder)["unread-weights"].subjects == [str(index)]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("full", "pytorch_model.bin"),
        ("full", "model.fp16.safetensors"),
        ("lora", "adapter_model.bin"),
        ("lora", "non_lora_trainables.bin"),
    ],
)
def test_other_weights_are_named_and_pass_no_gate(source, name, files, audit, copied):
    folder = copied(getattr(files, source))
    for state in ("optimizer.pt", "rng_state.pth", "training_args.bin", "scheduler.pt"):
        (folder / state).write_text("a trainer's")
    audit(files.base, folder).require(ANY)
    (folder / name).write_text("never read")
    result = audit(files.base, folder)
    assert [w.subjects for w in result.checkpoints[0].warnings] == [[str(folder / name)]]
    with pytest.raises(UnmetError, match="not read"):
        result.require(ANY)


def test_a_trusted_pickle_beside_safetensors_is_compared(files, said, copied):
    folder = copied(files.full)
    torch.save(trained().state_dict(), folder / "pytorch_model.bin")
    assert said(files.base, folder, allow_pickle=True) == {}
    torch.save(trained(0.1).state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"pytorch_model\.bin.*two saves"):
        said(files.base, folder, allow_pickle=True)


def test_a_tensor_with_two_values_is_refused(files, audit, tmp_path):
    trained().save_pretrained(tmp_path, max_shard_size="20KB")
    first, *_, last = sorted(tmp_path.glob("model-*"))
    name, value = next(iter(load_file(first).items()))
    save_file(load_file(last) | {name: value + 1}, last, {"format": "pt"})
    with pytest.raises(InputError, match=f"{name}: two shards"):
        audit(files.base, tmp_path)


def test_the_file_that_the_configuration_names_is_the_one_measured(files, said, copied):
    named = {"transformers_weights": "new.safetensors"}
    folder = copied(files.base, "config.json", lambda config: config | named)
    shutil.copy(Path(files.full, WEIGHTS), folder / "new.safetensors")
    found = said(files.base, folder)
    assert found["unread-weights"].subjects == [str(folder / WEIGHTS)]
    assert "weights-equal" not in found


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (f"{UP}.bias", "has no place for"),
        (f"{UP}.weight_scale", "has no place for"),
        ("model.layers.2.mlp.up_proj.weight", "has no place for"),
        (f"{UP}.ia3_l.default", "merge_and_unload"),
    ],
)
def test_a_part_of_a_block_is_never_left_out(extra, cause, files, audit, copied):
    folder = copied(files.full, WEIGHTS, lambda state: state | {extra: torch.ones(24)})
    with pytest.raises(InputError, match=f"{extra}: .*{cause}"):
        audit(files.base, folder)


def test_tensors_that_the_model_has_no_use_for_are_named(files, said, copied):
    extra = {"v_head.summary.weight": torch.ones(1, 16), f"{UP}.masked_bias": torch.ones(())}
    folder = copied(files.full, WEIGHTS, lambda state: state | extra)
    assert said(files.base, folder)["unused-tensors"].subjects == ["v_head.summary.weight"]
    both = [
        copied(source, WEIGHTS, lambda state: state | {f"{UP}.scale": torch.ones(1)}, to=name)
        for name, source in (("base", files.base), ("full", files.full))
    ]
    assert said(*both)["unused-tensors"].subjects == [f"{UP}.scale"]


def test_a_head_that_was_untied_in_training_is_used(said, copied, tmp_path):
    base = tiny.save(tiny.model(tie_word_embeddings=True), tmp_path / "base")
    head = lambda state: state | {"lm_head.weight": state["model.embed_tokens.weight"] + 0.1}  # noqa: E731
    found = said(base, copied(base, WEIGHTS, head))
    assert found["moved-outside-targets"].subjects == ["lm_head.weight"]


def test_norms_that_are_stored_wider_than_the_matrices_keep_their_update(said, copied, tmp_path):
    base = tiny.save(tiny.model(dtype=torch.bfloat16), tmp_path / "base")
    norm = {"model.norm.weight": torch.full((16,), 1.001)}  # 1 in bfloat16
    found = said(base, copied(base, WEIGHTS, lambda state: state | norm))
    assert "moved by" in found["moved-outside-targets"].message


def test_a_prompt_adapters_stray_tensor_is_refused(files, audit, copied, tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    folder = tiny.save(tiny.adapter(tiny.model(), config), tmp_path / "prompt")
    stray = {f"base_model.model.{UP}.lora_A.weight": torch.ones(2, 16)}
    with pytest.raises(InputError, match=r"lora_A.*no place"):
        audit(files.base, copied(folder, ADAPTER, lambda state: state | stray))


def test_adapters_that_are_not_active_are_named(files, said, tmp_path):
    adapted = tiny.adapter(tiny.model())
    adapted.add_adapter("unlearned", lora())
    adapted.save_pretrained(tmp_path)
    shutil.copytree(files.lora, tmp_path / "checkpoint-5")
    for checkpoint in (adapted, tmp_path):
        assert said(files.base, checkpoint)["other-adapters"].subjects == ["unlearned"]


@pytest.mark.parametrize("start", ["pissa", "olora"])
def test_case_26_a_base_that_peft_rewrote_is_refused(start, files, audit, tmp_path):
    base = tiny.model()
    adapted = peft.get_peft_model(base, lora(init_lora_weights=start))
    with pytest.raises(InputError, match=f"{start}: .*altered the base"):
        audit(base, adapted)
    adapted.save_pretrained(tmp_path)
    for found in audit(files.base, {"loaded": adapted, "saved": tmp_path}).checkpoints:
        assert found.weights.targets < 1e-3


def test_an_adapter_whose_start_cannot_be_repeated_is_refused(files, audit, tmp_path):
    adapted = tiny.adapter(tiny.model(), lora(init_lora_weights="pissa_niter_1"))
    with pytest.raises(InputError, match=r"pissa_niter_1: .*cannot be repeated"):
        audit(files.base, tiny.save(adapted, tmp_path))


def test_weights_of_the_base_that_train_with_the_adapter_are_named(audit):
    base = tiny.model(mlp_bias=True)
    warnings = audit(base, tiny.adapter(base, lora(bias="all"))).results.warnings
    assert f"{UP}.bias" in next(w.subjects for w in warnings if w.code == "base-altered")
    base = tiny.model(mlp_bias=True)
    warnings = audit(base, tiny.adapter(base, lora(modules_to_save=["norm"]))).results.warnings
    assert "base-altered" not in [warning.code for warning in warnings]


def test_a_merge_into_the_base_itself_is_named(said):
    base = tiny.model()
    assert "same-object" in said(base, tiny.adapter(base).merge_and_unload())
    assert "same-object" not in said(base, copy.deepcopy(base))


def test_case_27_copies_name_each_other(files, audit, tmp_path):
    trained().save_pretrained(tmp_path, max_shard_size="9KB")
    named = {"npo": files.full, "gd": files.full, "rmu": tmp_path, "lora": files.lora}
    twins = {
        checkpoint.name: [w.subjects for w in checkpoint.warnings if w.code == "same-weights"]
        for checkpoint in audit(files.base, named).checkpoints
    }
    assert twins == {
        "npo": [["gd", "rmu"]],
        "gd": [["npo", "rmu"]],
        "rmu": [["npo", "gd"]],
        "lora": [],
    }


@pytest.mark.parametrize("place", ["tokenizer", "chat_template.jinja", "tokenizer_config.json"])
def test_case_29_another_chat_template_is_named(place, files, said, copied):
    ours = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    tokenizer, folder = tiny.tokenizer(chat_template=ours), copied(files.lora)

    def ship(template):
        if place == "tokenizer":
            return tiny.tokenizer(chat_template=template).save_pretrained(folder)
        (folder / "tokenizer.json").unlink(missing_ok=True)
        in_json = json.dumps({"chat_template": [{"name": "default", "template": template}]})
        return (folder / place).write_text(in_json if place.endswith("json") else template)

    ship(ours + "\n")
    assert said(files.base, folder, tokenizer=tokenizer, chat_template=True) == {}
    ship(f"[INST]{ours}")
    assert said(files.base, folder, tokenizer=tokenizer) == {}
    found = said(files.base, folder, tokenizer=tokenizer, chat_template=True)
    assert "another chat template" in found["chat-template-differs"].message


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("casts", [("", "bfloat16"), ("", "bfloat16 float32"), ("bfloat16", "")])
def test_case_30_a_cast_alone_is_told(casts, dtype, audit):
    base, checkpoint = tiny.model(), tiny.model()
    for model, steps in zip((base, checkpoint), casts, strict=True):
        for step in steps.split():
            model.to(getattr(torch, step))
    found = audit(base, checkpoint, dtype=dtype).checkpoints[0]
    assert [warning.code for warning in found.warnings] == ["only-cast"]
    assert "bfloat16" in found.warnings[0].message and "float32" not in found.warnings[0].message


def test_a_trained_checkpoint_in_bfloat16_is_told_how_to_leave_out_the_cast(files, said):
    checkpoint = trained(1e-3).to(torch.bfloat16)
    assert "--dtype bfloat16" in said(files.base, checkpoint)["stored-narrower"].message
    found = said(files.base, checkpoint, dtype="bfloat16")
    assert not found.keys() & {"only-cast", "stored-narrower", "lost-to-rounding"}


def test_case_30_a_pickle_keeps_its_type(files, said, copied):
    folder, loading = copied(files.base), Loading(allow_pickle=True)
    (folder / WEIGHTS).unlink()
    torch.save(tiny.model(dtype=torch.bfloat16).state_dict(), folder / "pytorch_model.bin")
    assert said(folder, trained(dtype=torch.bfloat16), allow_pickle=True) == {}
    weights = open_base(folder, loading).read()
    assert weights.model.dtype == torch.bfloat16
