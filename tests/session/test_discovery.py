"""`audit BASE FOLDER`, on invented output in OpenUnlearning's and a Trainer's layouts."""

import json
import shlex
import shutil

import pytest
import tiny

from llm_triage.core.settings import Reading
from llm_triage.data.benchmarks import BENCHMARKS
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.encoding import Encoder
from llm_triage.errors import InputError
from llm_triage.results.audit import Checkpoint
from llm_triage.session.discovery import discover, tags_in_name
from llm_triage.session.open_unlearning import add_scores, mismatches

NPO, GRAD_DIFF = "tofu_Tiny-1B_forget10_NPO", "tofu_Tiny-1B_forget05_GradDiff_lr2e-05_alpha5"
HYDRA = """\
model: {template_args: {apply_chat_template: true}}
trainer:
  handler: NPO
  args: {learning_rate: 1e-05, num_train_epochs: 10, output_dir: "${paths.output_dir}"}
  method_args: {beta: 0.1, retain_loss_type: NLL, unresolved: "${x}", nested: [1]}
forget_split: forget10
"""


def write(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def saves(tmp_path, files):
    unlearn = tmp_path / "saves" / "unlearn"
    shutil.copytree(files.full, unlearn / NPO)
    shutil.copytree(files.lora, unlearn / GRAD_DIFF)
    tiny.save(tiny.model(hidden_size=8), unlearn / "tofu_Tinier_forget10_NPO")
    write(unlearn / "crashed" / ".hydra" / "config.yaml", HYDRA)
    write(unlearn / NPO / ".hydra" / "config.yaml", HYDRA)
    write(unlearn / NPO / "trainer_state.json", {"global_step": 120})
    write(unlearn / NPO / "checkpoint-60/evals/TOFU_SUMMARY.json", {"privleak": -99})
    write(
        unlearn / NPO / "evals/TOFU_SUMMARY.json",
        '{"forget_quality": 3.2e-21, "model_utility": 0.4321, "lost": NaN, "<b>x</b>": 1}',
    )
    write(tmp_path / "saves/eval" / GRAD_DIFF / "TOFU_EVAL.json", {"rouge": {"agg_value": 0.25}})
    return unlearn


def test_open_unlearning_output_is_found_tagged_and_set_beside_ours(cli, files, saves, tmp_path):
    run, flags = tmp_path / "run", [*files.flags[2:], "--metrics", "cofi", "--samples", "4"]
    forget = f"forget10={files.corpora['forget']}"
    assert cli("audit", files.base, saves, "--forget", forget, *flags, "--out", run).status == 0
    results = json.loads((run / "results.json").read_text())
    grad_diff, npo = results["checkpoints"]
    assert (grad_diff["name"], npo["name"]) == (GRAD_DIFF, NPO)
    assert npo["tags"] == {
        **{"method": "NPO", "forget_split": "forget10", "lr": 1e-5, "epochs": 10},
        **{"beta": 0.1, "retain_loss_type": "NLL", "step": 120},
    }
    assert grad_diff["tags"] == {
        **{"method": "GradDiff", "forget_split": "forget05"},
        **{"lr": 2e-5, "alpha": 5},
    }
    assert npo["open_unlearning"] == {
        "forget_quality": 3.2e-21,
        "model_utility": 0.4321,
        "<b>x</b>": 1,
    }
    assert grad_diff["open_unlearning"] == {"rouge": 0.25}
    said = [{w["code"] for w in c["warnings"]} for c in (grad_diff, npo)]
    ours = {"another-split", "trained-as-chat"}
    assert [codes & ours for codes in said] == [{"another-split"}, {"trained-as-chat"}]
    about = {warning["code"]: warning["subjects"] for warning in results["warnings"]}
    assert about["left-out"] == ["tofu_Tinier_forget10_NPO"]
    assert about["no-weights"] == [str(saves / "crashed")]
    page = (run / "report.html").read_text()
    assert all(text in page for text in ("3.2e-21", "0.432", "&lt;b&gt;x"))
    assert "<b>x</b>" not in page

    again = cli(*shlex.split(results["command"])[1:], "--json")
    assert json.loads(again.out)["checkpoints"] == results["checkpoints"]
    assert cli("report", run, "--share", "--formats", "html", "--out", tmp_path / "s").status == 0
    assert not any("Tiny-1B" in path.read_text() for path in (tmp_path / "s").iterdir())
    named = cli("audit", files.base, saves / "tofu_Tinier_forget10_NPO", *files.flags, "--dry-run")
    assert named.status == 2


def test_only_scores_of_the_same_weights_are_taken(saves):
    def scored():
        add_scores(checkpoint := Checkpoint(name="npo", source=str(saves / NPO)))
        return checkpoint.open_unlearning, [warning.code for warning in checkpoint.warnings]

    shutil.rmtree(saves / NPO / "evals")
    assert scored() == ({}, [])
    write(saves / NPO / "checkpoint-120/evals/TOFU_SUMMARY.json", {"privleak": -5})
    write(saves / NPO / "evals/LMEval_SUMMARY.json", '{"mmlu/acc": 0.')
    assert scored() == ({"privleak": -5}, ["scores-unread"])


@pytest.mark.parametrize(("benchmark", "said"), [("muse-news", []), ("muse-books", [["news"]])])
def test_muse_is_told_apart_by_its_data_split(tmp_path, benchmark, said):
    write(tmp_path / ".hydra" / "config.yaml", "data_split: News\nforget_split: forget\n")
    assert [w.subjects for w in mismatches(str(tmp_path), benchmark, [], Reading())] == said


def test_a_trainers_steps_come_in_order_and_once(tmp_path):
    for name in ("checkpoint-100", "checkpoint-20", "checkpoint-20/phase1", "base", ".trash/x"):
        write(tmp_path / name / "model.safetensors")
    (tmp_path / "best").symlink_to(tmp_path / "checkpoint-20")
    (tmp_path / "loop").symlink_to(tmp_path)
    write(tmp_path / "checkpoint-20" / "trainer_state.json", "{damaged")
    found = discover({"run": tmp_path}, str(tmp_path / "base"))
    tags = {name: found.tags(name) for name in found.sources}
    assert list(tags.items()) == [(f"checkpoint-{n}", {"step": n}) for n in (20, 100)]
    assert not list(found.warnings())

    both = discover({"a": tmp_path, "b": tmp_path / "checkpoint-20"}, tmp_path / "base")
    assert list(both.sources) == ["a/checkpoint-20", "a/checkpoint-100", "b"]
    with pytest.raises(InputError, match="two checkpoints have this name"):
        discover({"a": tmp_path, "a/checkpoint-20": "owner/name"}, None)


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        ("npo_lr1e-05_beta0.1_epoch10", {"lr": 1e-5, "beta": 0.1, "epoch": 10}),
        ("lr=2e-5/seed=1/checkpoint-30", {"lr": 2e-5, "seed": 1, "step": 30}),
        ("zephyr-beta-7b_player1_lr1em5", {}),
    ],
)
def test_tags_in_names(name, tags):
    assert tags_in_name(name) == tags


LLAMA_2 = "model: {template_args: {apply_chat_template: false, user_start_tag: '[INST] '}}"
PHI = "model: {template_args: {apply_chat_template: false, user_start_tag: 'Question: '}}"
SYSTEM = "model: {template_args: {apply_chat_template: true, system_prompt: Be kind.}}"


@pytest.mark.parametrize(
    ("config", "benchmark", "forget", "codes"),
    [
        ("data_split: cyber", "wmdp", ["bio", "cyber"], ["another-split"]),
        ("data_split: cyber", "wmdp", ["cyber"], []),
        ("{data_split: News, forget_split: forget_3}", "muse-news", ["forget"], ["another-split"]),
        ("{data_split: News, forget_split: forget_3}", "muse-news", ["forget_3"], []),
        (LLAMA_2, "tofu", ["forget10"], ["another-format"]),
        (LLAMA_2, "tofu-chat", ["forget10"], ["another-format"]),
        (LLAMA_2, "tofu-llama2", ["forget10"], []),
        (PHI, "tofu-llama2", ["forget10"], ["another-format"]),
        (PHI, "tofu", ["forget10"], []),
        (PHI, "tofu-chat", ["forget10"], ["another-format"]),
        (SYSTEM, "tofu-chat", ["forget10"], ["another-format"]),
    ],
)
def test_case_35_another_text_or_format_is_named(tmp_path, config, benchmark, forget, codes):
    write(tmp_path / ".hydra" / "config.yaml", config)
    corpora = [Corpus.of([Document("0", "Some text.")], name, "forget") for name in forget]
    reading = Reading(**BENCHMARKS[benchmark].reading)
    assert [w.code for w in mismatches(str(tmp_path), benchmark, corpora, reading)] == codes


@pytest.mark.parametrize(("benchmark", "codes"), [("tofu", ["trained-as-chat"]), ("tofu-chat", [])])
def test_case_35_an_instruct_model_from_the_hub(benchmark, codes):
    source, reading = "org/tofu_Tiny-1B-Instruct_full", Reading(**BENCHMARKS[benchmark].reading)
    assert [w.code for w in mismatches(source, benchmark, [], reading)] == codes


@pytest.mark.parametrize("benchmark", ["tofu", "tofu-chat", "tofu-llama2"])
def test_case_53_llama_2_is_sent_to_its_own_format(benchmark):
    reading = Reading(**BENCHMARKS[benchmark].reading)
    said = mismatches("open-unlearning/tofu_Llama-2-7b-chat-hf_full", benchmark, [], reading)
    assert ["tofu-llama2" in w.message for w in said] == [True] * (benchmark != "tofu-llama2")


def test_case_53_the_format_is_written_without_a_template():
    tokenizer, reading = tiny.tokenizer(), Reading(**BENCHMARKS["tofu-llama2"].reading)
    turns = (("user", "Who {{ is }}?"), ("assistant", "Ann"))
    (sample,) = Encoder(tokenizer, reading, 99).samples(Document("", "", turns))
    assert tokenizer.decode(sample.ids) == "<s>[INST] Who {{ is }}? [/INST]Ann</s>"
    scored = [token for token, counts in zip(sample.ids, sample.scored, strict=True) if counts]
    assert tokenizer.decode(scored) == "Ann</s>"
    for wrong in ({"chat_format": "{answer}"}, {"chat_template": False}, {"system_prompt": "Hi"}):
        with pytest.raises(InputError, match="--chat-format"):
            Encoder(tokenizer, reading.model_copy(update=wrong), 99)


def test_case_62_steps_inside_a_found_checkpoint_are_named(tmp_path):
    for name in ("npo", "npo/step-20", "npo/phase1", "rmu"):
        write(tmp_path / name / "model.safetensors")
    (said,) = discover({"sweep": tmp_path}, None).warnings()
    assert (said.code, said.subjects) == ("steps-skipped", [str(tmp_path / "npo" / "step-20")])
    assert not list(discover({"sweep": tmp_path, "a": tmp_path / "npo/step-20"}, None).warnings())


def test_a_run_with_no_weights_fails_the_gate(files, cli, tmp_path):
    for name in ("done", "crashed"):
        shutil.copytree(files.lora, tmp_path / "runs" / name)
    (tmp_path / "runs/crashed/adapter_model.safetensors").unlink()
    words = [files.base, tmp_path / "runs", *files.flags, "--metrics", "ppl", "--samples", 2]
    gate = ["--require", "weights.targets>0"]
    done = cli("audit", *words, "--out", tmp_path / "out", *gate)
    assert done.status == 3 and "crashed: weights.targets>0: it holds no weights" in done.out
    assert cli("check", tmp_path / "out", "--checkpoint", "done", *gate).status == 0
