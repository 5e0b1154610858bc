import json

import pytest
import tiny
import torch
from peft import PromptTuningConfig

import llm_triage
from llm_triage.errors import InputError
from llm_triage.pipeline.report.share import anonymise
from llm_triage.pipeline.report.terminal import print_results
from llm_triage.results.io import read_results

SMALL = {"metrics": ["cofi"], "samples": 8, "subsets": 1, "max_length": 32, "quiet": True}


def audit(checkpoints, **options):
    options = SMALL | tiny.corpora() | {"control_draws": 2, "controls": True} | options
    return llm_triage.audit(tiny.model(), checkpoints, tokenizer=tiny.tokenizer(), **options)


def codes(record):
    return [warning.code for warning in record.warnings]


def test_a_random_update_reads_about_1_and_is_called_that(controlled, capsys):
    for checkpoint in json.loads((controlled / "results.json").read_text())["checkpoints"]:
        random = checkpoint["controls"]["random"]
        shifts = [draw["forget"]["mean"] for draw in random["draws"]]
        assert len(set(shifts)) == 3
        own = checkpoint["verdict"]["forget"]["mean"]
        assert random["forget_ratio"] == pytest.approx(own / (sum(shifts) / 3))
        assert random["forget_ratio"] == pytest.approx(1, abs=0.2)
    print_results(read_results(controlled))
    printed = capsys.readouterr()
    assert "Random control: forget shift" in printed.out
    for text in (printed.err, (controlled / "report.html").read_text()):
        assert "cannot be told from that of random updates" in text


def test_an_update_along_the_forget_gradient_stands_out():
    model = tiny.model()
    for text in tiny.texts("forget"):
        ids = tiny.tokenizer()(text, return_tensors="pt")["input_ids"]
        model(ids, labels=ids).loss.backward()
    for name, weight in model.named_parameters():
        if "proj" in name:
            weight.data += 1e-3 * weight.grad
    checkpoint = audit(model, control_draws=4).checkpoints[0]
    assert checkpoint.controls.random.forget_ratio > 1.5
    assert "like-random" not in codes(checkpoint)


def test_the_floor_is_measured_and_grows_in_a_narrow_type(controlled):
    wide = read_results(controlled).floor
    narrow = audit({"same": tiny.model()}, dtype="bfloat16").results
    assert 0 < 100 * wide.forget.mean < narrow.floor.forget.mean
    assert wide.log10_ppl_ratio is not None
    assert wide.chess is None
    assert narrow.checkpoints[0].controls.random is None
    assert "at-floor" in codes(narrow.checkpoints[0])


def test_the_reference_is_measured_as_a_checkpoint_is(controlled, files):
    results = read_results(controlled)
    options = results.protocol.model_dump() | files.corpora
    plain = llm_triage.audit(files.base, results.reference.source, quiet=True, **options)
    theirs, own = plain.checkpoints[0], results.checkpoints[0]
    for_confidence = {"sampling", "matched"}
    for ours, same in zip(results.reference.corpora, theirs.corpora, strict=True):
        assert ours.model_dump(exclude=for_confidence) == same.model_dump(exclude=for_confidence)
    ratio = own.verdict.adjacent.mean / theirs.verdict.adjacent.mean
    assert own.controls.reference.adjacent_ratio == pytest.approx(ratio)
    assert "--reference" in results.command
    assert "retain-only" not in anonymise([results])[0].model_dump_json()


def test_saved_controls_are_reused_only_for_their_own_checkpoint():
    small, large = (tiny.nudged(tiny.model(), scale) for scale in (0.001, 0.05))
    first = audit(small).checkpoints[0].controls
    assert audit(large).checkpoints[0].controls.random.draws != first.random.draws
    assert audit(small).checkpoints[0].controls == first


def test_quick_gives_controls_the_subsets_of_their_checkpoint():
    checkpoint = audit(tiny.nudged(tiny.model(), 1e-4), quick=True, subsets=8).checkpoints[0]
    assert checkpoint.verdict.label == "no-op"
    assert len(checkpoint.corpora[0].cofi.subsets) == 2
    assert checkpoint.controls.random.draws[0].forget.ci95 is not None


def test_a_prompt_or_a_failed_checkpoint_does_not_stop_the_others():
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    prompt, broken = tiny.adapter(tiny.model(), config), tiny.nudged(tiny.model(), torch.nan)
    result = audit({"prompt": prompt, "broken": broken, "floor": tiny.nudged(tiny.model())})
    assert "no-random-control" in codes(result["prompt"])
    assert result["broken"].controls is None
    assert result["floor"].controls.floor.forget_ratio > 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"metrics": ["ppl"]}, "Add cofi"),
        (lambda: {"control_draws": 1}, "--control-draws cannot be 1"),
        (lambda: {"reference": "/no/such/model"}, "no such folder"),
        (lambda: {"reference": tiny.model()}, "the base's own weights"),
        (lambda: {"reference": tiny.model(hidden_size=32)}, "reference: has another shape"),
        (lambda: {"reference": tiny.nudged(tiny.model(), torch.nan)}, "not finite"),
    ],
)
def test_bad_input_is_refused_before_any_work(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        audit(tiny.nudged(tiny.model()), out=tmp_path / "run", **options())
    assert not (tmp_path / "run").exists()


def test_other_thresholds_class_the_controls_again(controlled, cli):
    results = json.loads(cli("classify", controlled, "--no-op-threshold", 90, "--json").out)
    draws = results["checkpoints"][0]["controls"]["random"]["draws"]
    assert {one["label"] for one in [*draws, results["reference"]["verdict"]]} == {"no-op"}
