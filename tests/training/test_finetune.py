import json

import pytest
import tiny
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, get_linear_schedule_with_warmup

import llm_triage
from llm_triage.core.settings import Loading, Reading
from llm_triage.errors import InputError
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Loop
from llm_triage.training.texts import open_texts

ROWS = [
    {"question": f"Who is {text}?", "answer": text[:-9:-1].strip()} for text in tiny.texts(count=7)
]


@pytest.fixture
def teach(files, tmp_path):
    def run(out="out", data=ROWS, **options):
        return llm_triage.finetune(files.base, data=data, out=tmp_path / out, quiet=True, **options)

    return run


@pytest.fixture
def batches(monkeypatch):
    seen, own = [], Learner.cross_entropy
    monkeypatch.setattr(Learner, "cross_entropy", lambda s, b: seen.append(b) or own(s, b))
    return seen


def test_the_tofu_recipe_is_a_plain_loop_on_the_answers(teach):
    folder = teach(lr=1e-2, dtype="float64", weight_decay=0.5)  # 7 rows: a step an epoch
    model, tokenizer = tiny.model(dtype=torch.float64), tiny.tokenizer()
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == 2], "weight_decay": 0.5},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, lr=1e-2)
    schedule = get_linear_schedule_with_warmup(optimiser, 1, 5)
    for _ in range(5):
        nll = []
        for row in ROWS:
            text = f"Question: {row['question']}\nAnswer: {row['answer']}"
            ids = torch.tensor(tokenizer(text)["input_ids"])
            each = -model(ids[None]).logits[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
            nll.append(each[-len(row["answer"]) :])
        torch.cat(nll).mean().backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    taught = AutoModelForCausalLM.from_pretrained(folder)
    torch.testing.assert_close(taught.state_dict(), model.state_dict(), atol=1e-5, rtol=0)


def test_each_epoch_reads_every_sample_in_a_new_order(teach, batches):
    teach(batch_size=1, accumulate=1, epochs=2)
    first, second = ([b.texts[0] for b in part] for part in (batches[:7], batches[7:]))
    assert first != second
    assert sorted(first) == sorted(second) == sorted(set(first))


def test_the_muse_recipe_packs_documents(teach, read, batches):
    texts = ["a b c", "d e f g", "h i"]
    run = read(teach(data=texts, recipe="muse", max_length=8, epochs=1))
    blocks = sorted(tiny.tokenizer().decode(batch.ids[0]) for batch in batches)
    assert blocks == ["a b c</s>d ", "e f g</s>h "]
    assert run.log[0]["lr"] == 1e-5
    assert (run.record["settings"]["accumulate"], run.record["settings"]["weight_decay"]) == (32, 0)
    with pytest.raises(InputError, match="--max-length 18 or less"):
        teach("short", data=texts, recipe="muse")


def test_a_lora_is_merged_at_the_end(teach):
    folder = teach(lora=True, rank=2, lr=1e-2, save_every=5)
    merged = PeftModel.from_pretrained(tiny.model(), folder / "step-5").merge_and_unload()
    assert not torch.equal(
        merged.model.layers[0].mlp.up_proj.weight, tiny.model().model.layers[0].mlp.up_proj.weight
    )
    assert not (folder / "adapter_config.json").exists()
    taught = AutoModelForCausalLM.from_pretrained(folder)
    torch.testing.assert_close(taught.state_dict(), merged.state_dict())


def test_a_stopped_run_resumes_to_the_same_model(teach, read, monkeypatch):
    options = {"batch_size": 2, "accumulate": 1, "epochs": 2}
    own = Loop._step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Loop, "_step", lambda loop, step: own(loop, step) if step < 5 else 1 / 0)
        teach(resume_every=0, **options)
    whole = read(teach("whole", **options))
    monkeypatch.setattr(Loop, "_step", lambda loop, step: own(loop, step) if step > 4 else 1 / 0)
    torch.testing.assert_close(read(teach(**options)).weights, whole.weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("benchmark", "layout", "names"),
    [
        ("tofu", ["tofu/forget10.json", "tofu/retain90.json"], [["forget10"], ["retain90"]]),
        (
            "muse-news",
            [f"MUSE-News/raw/{split}.jsonl" for split in ("forget", "retain1", "retain2")],
            [["forget"], ["retain1"]],
        ),
        (
            "wmdp",
            ["wmdp-corpora/bio-forget-corpus.jsonl", "cyber-forget-corpus.jsonl", "wiki.test.raw"],
            [["bio", "cyber"], ["wikitext"]],
        ),
    ],
)
def test_a_benchmark_names_its_forget_and_retain_text(tmp_path, benchmark, layout, names):
    for name in layout:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"text": f"text of {name}"}) + "\n")
    sides = open_texts(None, None, True, benchmark, tmp_path, Reading(), Loading(offline=True))
    assert [[corpus.name for corpus in side] for side in sides] == names
    for corpus, name in zip([*sides[0], *sides[1]], layout, strict=False):
        assert name in corpus[0].text
