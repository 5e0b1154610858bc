"""What a run leaves behind: ordinary folders that hold the model that was trained."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

import llm_triage
from llm_triage.training.methods import METHODS
from llm_triage.training.options import METHOD_NAMES

IDS = [0, 90, 80, 70, 60, 50, 40]
VARIANTS = {
    **{name: (name, {}) for name in METHOD_NAMES},
    **{f"{name}-rna": (name, {"noise": 0.001}) for name in METHOD_NAMES[:8]},
    "repselect": ("repselect", {"lr": 1.0}),
    "loku-no-fila": ("loku", {"fila": False}),
    "all-weights": ("npo", {"lora": False}),
}
QUICK = {"metrics": ["cofi"], "samples": 4, "subsets": 1, "quiet": True}
RELOAD = """
import json, sys, torch
from pathlib import Path
from peft import PeftModel
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

root, ids, logits = Path(sys.argv[1]), torch.tensor([json.loads(sys.argv[2])]), {}
for folder in (path for path in root.iterdir() if path.is_dir()):
    if (config := folder / "adapter_config.json").exists():
        base = json.loads(config.read_text())["base_model_name_or_path"]
        model = AutoModelForCausalLM.from_pretrained(base)
        if (folder / "phase1").exists():
            model = PeftModel.from_pretrained(model, folder / "phase1").merge_and_unload()
        model = PeftModel.from_pretrained(model, folder)
    else:
        model = AutoModelForCausalLM.from_pretrained(folder)
    logits[folder.name] = model(input_ids=ids).logits[0, -ids.shape[1] :].detach().clone()
save_file(logits, root / "reloaded.safetensors")
assert "llm_triage" not in sys.modules
"""


def logits_of(model):
    return model(input_ids=torch.tensor([IDS])).logits[0, -len(IDS) :].detach().clone()


@pytest.fixture(scope="module")
def trained(files, needs, tmp_path_factory):
    """Every variant's folder, and its logits as they were in memory after the last step."""
    root, logits = tmp_path_factory.mktemp("variants"), {}
    texts = {"forget": files.corpora["forget"], "retain": files.corpora["adjacent"]}
    for variant, (name, options) in VARIANTS.items():

        def save(self, learner, folder, variant=variant, own=METHODS[name].save):
            logits[variant] = logits_of(learner.model)
            return own(self, learner, folder)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(METHODS[name], "save", save)
            given = {"lr": 3e-3} | needs(name, options.get("noise")) | options | texts
            llm_triage.unlearn(name, files.base, out=root / variant, rank=2, **given)
    save_file(logits, root / "trained.safetensors")
    return root


def test_every_variant_reloads_with_plain_peft_in_a_new_process(trained):
    command = [sys.executable, "-c", RELOAD, str(trained), json.dumps(IDS)]
    subprocess.run(command, check=True, capture_output=True)
    before, after = (load_file(trained / f"{name}.safetensors") for name in ("trained", "reloaded"))
    assert set(after) == set(VARIANTS)
    torch.testing.assert_close(after, before, atol=2e-5, rtol=0)
    start = logits_of(tiny.model())
    assert all((logits - start).abs().max() > 1e-2 for logits in after.values())


def test_every_variant_is_audited_with_its_tags(trained, files):
    folders = {variant: trained / variant for variant in VARIANTS}
    results = llm_triage.audit(files.base, folders, **files.corpora, **QUICK).results
    assert [checkpoint.name for checkpoint in results.checkpoints] == list(VARIANTS)
    for checkpoint in results.checkpoints:
        name, options = VARIANTS[checkpoint.name]
        assert checkpoint.verdict.forget.mean > 0.01
        assert checkpoint.tags.items() >= {"method": name, "lr": 3e-3, "step": 3, **options}.items()


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_fila_after_no_steps_is_the_starting_model(train, files, tmp_path, architecture):
    base = tiny.save(tiny.model(architecture), tmp_path / "base")
    folder = train("loku", model=base, steps=0)
    config = json.loads((folder / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"]) == (4, 64)
    reloaded = PeftModel.from_pretrained(tiny.model(architecture), folder)
    assert all(weight.any() for name, weight in reloaded.named_parameters() if "lora_" in name)
    start = logits_of(tiny.model(architecture))
    torch.testing.assert_close(logits_of(reloaded), start, atol=2e-5, rtol=0)
    (checkpoint,) = llm_triage.audit(base, [folder], **files.corpora, **QUICK).results.checkpoints
    assert max(corpus.cofi.mean for corpus in checkpoint.corpora) < 0.01


@pytest.mark.parametrize("name", ["gd", "loku", "spul"])
def test_a_step_along_the_way_is_the_shorter_run(train, read, name):
    longer = train(name, "longer", steps=5, save_every=2)
    assert sorted(path.name for path in longer.glob("step-*")) == ["step-2", "step-4"]
    step = read(longer / "step-4")
    assert step.record["tags"]["step"] == 4
    torch.testing.assert_close(step.weights, read(train(name, steps=4)).weights, rtol=0, atol=0)


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "phi3", "gemma2", "mixtral"])
def test_other_architectures_train(train, read, tmp_path, architecture):
    base = tiny.save(tiny.model(architecture), tmp_path / "base")
    folder = train("npo", model=base, noise=0.001, lr=1e-2, steps=4)
    assert read(folder).log[3]["forget"] < read(folder).log[0]["forget"]
    reloaded = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), folder)
    assert not torch.allclose(logits_of(reloaded), logits_of(tiny.model(architecture)))


def test_a_method_of_ones_own(train, read):
    class Flatten(llm_triage.Method):
        lr = 1e-2

        def forget_loss(self, learner, batch):
            return -learner.logits(batch).log_softmax(-1).mean()

    run = read(train(Flatten, steps=7, alpha=0.1))
    assert run.log[6]["forget"] < run.log[0]["forget"]
    assert run.record["tags"].items() >= {"method": "Flatten", "lr": 1e-2, "alpha": 0.1}.items()


def test_the_callers_model_and_generator_are_left_alone(train):
    model = tiny.model().train()
    state = torch.get_rng_state()
    train("loku", model=model, tokenizer=tiny.tokenizer())
    assert torch.equal(torch.get_rng_state(), state)
    assert model.training
    torch.testing.assert_close(model.state_dict(), tiny.model().state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("lora", [True, False])
def test_a_loaded_model_and_lists_give_what_their_files_give(files, read, tmp_path, lora):
    model, options = tiny.model(), {"steps": 2, "lr": 1e-2, "lora": lora, "accumulate": 1}
    texts = {role: Path(path).read_text().splitlines() for role, path in files.corpora.items()}
    runs = {"loaded": (model, tiny.tokenizer(), texts), "saved": (files.base, None, files.corpora)}
    weights = {}
    for name, (start, tokenizer, corpora) in runs.items():
        forget, retain, given = corpora["forget"], corpora["adjacent"], {"tokenizer": tokenizer}
        taught = llm_triage.finetune(start, data=forget, out=tmp_path / name, **given | options)
        given |= {"forget": forget, "retain": retain, "out": tmp_path / f"{name}-npo"}
        unlearned = llm_triage.unlearn("npo", start, **given | options)
        weights[name] = read(taught).weights, read(unlearned).weights
    torch.testing.assert_close(weights["loaded"], weights["saved"], rtol=0, atol=0)
    torch.testing.assert_close(model.state_dict(), tiny.model().state_dict(), rtol=0, atol=0)


def test_the_commands(cli, files, read, tmp_path):
    taught, out = tmp_path / "taught", tmp_path / "out"
    forget, retain = files.corpora["forget"], files.corpora["adjacent"]
    done = cli("finetune", files.base, "--data", forget, "--data", retain, "--out", taught)
    assert (done.status, Path(done.out.strip())) == (0, taught)
    assert read(taught).record["settings"]["score"] == "answer"
    texts = ["--forget", forget, "--retain", retain]
    done = cli("unlearn", "loku", taught, *texts, "--no-fila", "--steps", 2, "--out", out)
    assert (done.status, Path(done.out.strip())) == (0, out)
    assert read(out).record["tags"].items() >= {"fila": False, "step": 2, "lr": 1e-4}.items()
