"""FSDP on two processes against one process, as far as a CPU can show it."""

import json
import os
import subprocess
import sys

import pytest
import torch

import llm_triage
from llm_triage.training.loop import Loop

SCRIPT = """
import json, os, sys
import llm_triage, pytest, transformers
from llm_triage.training import loop

step, sharded = loop.Loop._step, []
loop.Loop._step = lambda own, at: sharded.append(own.learner.sharded) or step(own, at)
for command, words, options in json.loads(sys.argv[1]):
    getattr(llm_triage, command)(*words, **options)
assert sharded == [True] * 5

own = transformers.AutoModelForCausalLM.from_pretrained(words[-1])
own.lm_head.weight.data += int(os.environ["RANK"])
with pytest.raises(llm_triage.InputError, match="the workers' model differs"):
    options |= {"out": options["out"] + "-own", "tokenizer": words[-1]}
    llm_triage.unlearn("rmu", own, **options)
"""


def test_two_shards_train_and_resume_as_one_process_does(files, read, tmp_path, monkeypatch):
    texts = {"forget": files.corpora["forget"], "retain": files.corpora["adjacent"]}
    shared = {"accumulate": 2, "lr": 1e-3, "device": "cpu", "quiet": True, "resume_every": 0}
    runs = [  # 12 texts in steps of 10 leave one worker with no batch
        ("finetune", [files.base], {"data": texts["forget"], "batch_size": 5, "steps": 4}),
        ("unlearn", ["rmu", files.base], texts | {"layer": 0, "lora": False, "steps": 2}),
    ]

    def into(name):
        return [(c, w, o | shared | {"out": str(tmp_path / name / c)}) for c, w, o in runs]

    for command, words, options in into("one"):
        getattr(llm_triage, command)(*words, **options)
    step = Loop._step

    def stopping(loop, at):
        if at == 1:
            raise KeyboardInterrupt
        return step(loop, at)

    monkeypatch.setattr(Loop, "_step", stopping)
    with pytest.raises(KeyboardInterrupt):
        llm_triage.finetune(files.base, **into("two")[0][2])
    (tmp_path / "train.py").write_text(SCRIPT)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    launch += ["--local-addr=127.0.0.1", tmp_path / "train.py", json.dumps(into("two"))]
    as_accelerate = dict.fromkeys(["ACCELERATE_USE_FSDP", "FSDP_CPU_RAM_EFFICIENT_LOADING"], "true")
    subprocess.run(launch, check=True, timeout=300, env=os.environ | as_accelerate)
    for command, *_ in runs:
        one, two = (read(tmp_path / name / command) for name in ("one", "two"))
        assert two.log == [pytest.approx(row, rel=1e-4, abs=1e-6) for row in one.log]
        torch.testing.assert_close(two.weights, one.weights, atol=2e-5, rtol=0)
