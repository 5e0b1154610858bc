"""--sketch, --quick, the memory plan and --dry-run."""

import json

import pytest
import tiny
import torch
from reference import numbers
from transformers import AutoConfig

import llm_triage
from llm_triage.core.cache import Cache
from llm_triage.core.settings import Loading, Runtime
from llm_triage.models.placement import Placement
from llm_triage.models.sources import open_base
from llm_triage.models.targets import find_targets

LLAMA_8B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
}
QWEN_32B = LLAMA_8B | {
    "model_type": "qwen3",
    "vocab_size": 151936,
    "hidden_size": 5120,
    "intermediate_size": 25600,
    "num_hidden_layers": 64,
    "num_attention_heads": 64,
    "head_dim": 128,
}


def test_a_sketch_is_close_with_a_fraction_of_the_rows_and_the_cache(files, tmp_path):
    base = tiny.model(hidden_size=128, intermediate_size=256)
    options = {"tokenizer": tiny.tokenizer(), "metrics": "cofi", "samples": 8, **files.corpora}
    checkpoint, runs, sizes = (
        tiny.adapter(tiny.model(hidden_size=128, intermediate_size=256)),
        [],
        [],
    )
    for n in (1, 8):
        runs.append(
            llm_triage.audit(base, checkpoint, sketch=n, cache_dir=tmp_path / str(n), **options)
        )
        entries = Cache(Runtime(cache_dir=tmp_path / str(n))).entries("base")
        sizes.append(sum(status.st_size for status in entries.values()))
    full, sketched = runs
    assert numbers(sketched) != numbers(full)
    assert numbers(sketched) == pytest.approx(numbers(full), rel=0.08)
    done = sketched.results.work
    assert 7 < done.parameters / done.parameters_measured < 9 and sizes[1] < sizes[0] / 6


def test_quick_stops_when_sure_and_pays_for_its_looks(files):
    options = {"samples": 6, "sketch": 1, **files.corpora}
    verdict = llm_triage.audit(files.base, files.lora, metrics="cofi", subsets=8, **options)[
        "lora"
    ].verdict
    options["globality_threshold"] = verdict.globality + 0.003  # the boundary runs through it
    quick = llm_triage.audit(files.base, [files.base, files.lora], quick=True, **options)
    clear, close = quick.checkpoints
    assert (clear.verdict.label, clear.verdict.confidence) == ("no-op", 1)
    assert [len(c.corpora[0].cofi.subsets) for c in (clear, close)] == [2, 8]
    assert close.corpora[0].chess is None and close.warnings[-1].code == "uncertain"
    once = llm_triage.audit(files.base, files.lora, metrics="cofi", subsets=8, **options)["lora"]
    assert close.verdict.confidence == pytest.approx(once.verdict.confidence**4)


def test_a_dry_run_counts_the_work_left_and_writes_nothing(files, cli, tmp_path):
    words = [
        "audit",
        files.base,
        files.lora,
        files.full,
        *files.flags,
        "--samples=5",
        "--subsets=2",
    ]
    words += ["--out", tmp_path / "run", "--cache-dir", tmp_path / "cache"]
    before = json.loads(cli(*words, "--dry-run", "--json").out)
    assert (before["units"], before["units_saved"]) == (18, 0) and list(tmp_path.iterdir()) == []
    assert before["disk_bytes"] == 12 * 2 * before["parameters"] and before["seconds"] > 0
    cli(*words, "--metrics", "cofi")
    assert "Units: 18, of which 6 are saved" in cli(*words, "--dry-run").out
    assert cli(*words, "--dry-run", "--forget", tmp_path / "absent.txt").status == 2


@pytest.mark.parametrize(
    ("config", "gpus", "expected"),
    [
        (LLAMA_8B, 1, (6979321856, 1, 1)),
        (LLAMA_8B, 4, (6979321856, 1, 1)),
        (QWEN_32B, 4, (31205621760, 4, 1)),
        (QWEN_32B, 2, (31205621760, 2, 2)),
    ],
)
def test_large_models_are_planned_from_their_configuration(config, gpus, expected, cli, tmp_path):
    AutoConfig.for_model(**config).save_pretrained(tmp_path)
    ran = cli(
        "audit", tmp_path, "--dry-run", "--json", "--device=cuda", "--memory=80GB", "--gpus", gpus
    )
    plan = json.loads(ran.out)
    assert (plan["parameters"], plan["devices"], plan["parts"]) == expected
    weights_and_sums = plan["parameters"] * (2 + 4 / plan["parts"]) / plan["devices"]
    assert weights_and_sums < plan["memory_bytes"] < 80e9


def test_case_21_a_run_that_cannot_fit_says_so_first(cli, tmp_path):
    AutoConfig.for_model(**QWEN_32B).save_pretrained(tmp_path)
    ran = cli("audit", tmp_path, "--dry-run", "--device=cuda", "--memory=40GB")
    assert ran.status == 2 and "40 GB are free. Use more GPUs" in ran.err


def test_blocks_spread_over_devices_and_one_model_is_resident(files):
    base = open_base(files.base, Loading())
    devices = [torch.device("cpu"), torch.device("meta")]
    placement = Placement(find_targets(base.shape), devices, torch.float64, "float32")
    with placement.open(base.read()) as placed:
        homes = {(matrix.layer, placed.weight(matrix).device.type) for matrix in placed.matrices}
    assert homes == {(0, "cpu"), (1, "meta")}
    resident = set(placement._resident)
    with placement.open(open_base(files.full, Loading()).read()):
        assert len(placement._resident) == len(resident) and not resident & set(placement._resident)
