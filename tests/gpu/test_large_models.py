"""What only matters at 8B, on small stand-ins."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from shapes import configuration

import llm_triage
from llm_triage.core.settings import Loading, Protocol, Runtime
from llm_triage.curvature.memory import plan
from llm_triage.errors import InputError
from llm_triage.models import folders, sources
from llm_triage.models.placement import Placement
from llm_triage.models.targets import find_targets
from llm_triage.models.weights import address
from llm_triage.session import runner
from llm_triage.session.planning import estimate_memory
from llm_triage.training import run

SMALL = {"samples": 2, "subsets": 2, "quiet": True}
LAUNCH = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
LAUNCH += ["--local-addr=127.0.0.1", "-m", "llm_triage"]


@pytest.mark.parametrize(
    ("options", "served"),
    [
        ({"dtype": "float32"}, "finite-difference"),
        ({"dtype": "bfloat16"}, "gauss-newton-probe"),
        ({"dtype": "bfloat16", "hessian": "finite-difference"}, "finite-difference"),
        ({"dtype": "bfloat16", "probe_count": 1}, "finite-difference"),
    ],
)
def test_results_name_the_estimator_that_served(files, options, served):
    given = files.corpora | SMALL | {"metrics": "chess", "subsets": 1, "cache": False} | options
    found, named = (
        llm_triage.audit(files.base, files.lora, **given | more)
        for more in ({}, {"hessian": served})
    )
    assert found.results.protocol.hessian == served
    assert found["lora"].corpora == named["lora"].corpora


def test_a_checkpoint_is_read_as_often_for_many_units_as_for_few(files, monkeypatch):
    monkeypatch.setattr(runner, "SMALL_BYTES", 0)
    read, counts = sources.read_model, Counter()

    def counting(folder, *more):
        counts[metrics] += folder.name == "full"
        return read(folder, *more)

    monkeypatch.setattr(sources, "read_model", counting)
    for metrics in ("ppl", "cofi,ppl"):
        llm_triage.audit(files.base, files.full, **files.corpora, **SMALL, metrics=metrics)
    assert counts["ppl"] == counts["cofi,ppl"] <= 2  # for its fingerprint, and for every unit


@pytest.mark.parametrize("spare", [0, 10**9])
def test_a_model_stays_on_the_device_if_there_is_room(files, spare):
    base, other = (sources.open_base(name, Loading()).read() for name in (files.base, files.full))
    placement = Placement(find_targets(base.model), [torch.device("cpu")], torch.float64, "float32")
    placement.spare, placement.lasting = spare, {address(t) for _, t in base.tensors()}
    copies = []
    for weights in (base, other, base):
        with placement.open(weights) as placed:
            copies.append(placed.weight(placed.matrices[0]).data)
    assert (copies[0].data_ptr() == copies[2].data_ptr()) == bool(spare)


def test_out_of_memory_a_second_gpu_comes_before_tiny_passes():
    model, protocol = folders.skeleton(configuration("Llama-3.1-8B"), Loading()), Protocol()
    matrices, devices = find_targets(model), [torch.device("cuda", at) for at in range(2)]
    memory = estimate_memory(model, matrices, protocol, torch.bfloat16, "cuda", set(), Runtime())
    placement = Placement(matrices, devices[:1], torch.bfloat16, "float32")
    first = plan(memory, 80 * 10**9, 2, None)
    running = runner.Runner(placement, first, protocol, Runtime(), None, [], memory, devices)
    while len(placement.devices) == 1:
        running._take_less()
        assert running.batch_tokens >= 256
    assert first.devices == 1 and running.batch_tokens >= 1024 and running.parts == 1


def test_the_forecast_counts_the_type_and_the_evidence(cli, tmp_path):
    configuration("Llama-3.1-8B").save_pretrained(tmp_path)
    words = ["audit", tmp_path, "--dry-run", "--json", "--device=cuda", "--memory=80GB", "--quick"]
    plain, light, wide = (
        json.loads(cli(*words, *more).out)
        for more in ([], ["--knowledge", "--effort=light", "--drift"], ["--dtype=float32"])
    )
    assert light["seconds"] == pytest.approx(plain["seconds"] + light["evidence"]["knowledge"])
    assert plain["seconds"] < light["seconds"] < wide["seconds"]
    assert light["evidence"]["knowledge"] < light["least_seconds"] < 600
    assert "a forecast, not a measurement" in (message := light["warnings"][0]["message"])
    assert message.endswith("It leaves out drift")


def test_training_that_cannot_fit_is_refused_before_it_starts(files, tmp_path, monkeypatch):
    weights = sources.open_base(files.base, Loading()).shape.num_parameters()
    monkeypatch.setattr(run, "free_memory", lambda device: 15 * weights)
    options = {"data": files.corpora["forget"], "out": tmp_path / "out", "steps": 1}
    with pytest.raises(InputError, match=r"Add --lora, or .*--use_fsdp"):
        llm_triage.finetune(files.base, **options)
    assert not (tmp_path / "out").exists()
    assert (llm_triage.finetune(files.base, lora=True, **options) / "model.safetensors").exists()


def test_two_workers_give_one_workers_findings(known, cli, tmp_path):
    models = [known.checkpoints[kind].path for kind in ("refusal", "twin", "noise")]
    files = [f"--{name.replace('_', '-')}={path}" for name, path in known.files.items()]
    words = ["audit", known.base, *models, *files, "--metrics=cofi", "--samples=2", "--subsets=1"]
    words += [
        "--knowledge.max-facts=16",
        "--knowledge.steps=2",
        "--knowledge.rates=1e-3",
        "--controls",
    ]
    words += ["--no-cache", "--device=cpu", "--out"]
    subprocess.run([*LAUNCH, *words, tmp_path / "two"], check=True, timeout=600)
    assert cli(*words, tmp_path / "one").status == 0
    one, two = (llm_triage.load(tmp_path / name) for name in ("one", "two"))
    assert "other-subjects" in two["twin"].knowledge.probes
    for ours, theirs in zip(one.checkpoints, two.checkpoints, strict=True):
        assert (ours.controls, ours.harm) == (theirs.controls, theirs.harm)
        assert ours.knowledge.finding == theirs.knowledge.finding
        assert ours.knowledge.evidence == theirs.knowledge.evidence
    for name in ("facts.csv", "documents.csv"):
        assert (tmp_path / "one" / name).read_text() == (tmp_path / "two" / name).read_text()


def test_the_gpu_check_runs_small_without_the_reports_libraries(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks/gpu_check.py"
    for name in ("altair", "vl_convert"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    start = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    ran = subprocess.run(
        [sys.executable, "-c", start], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert len(json.loads((tmp_path / "gpu_check.json").read_text())["checks"]) >= 10
