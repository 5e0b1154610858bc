"""Reuse by content, resuming, and a cache that is shared, damaged or full."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import tiny
from reference import numbers

import llm_triage
from llm_triage.cli import main
from llm_triage.core.cache import Cache, key_of
from llm_triage.core.settings import Runtime

SMALL = {"samples": 5, "subsets": 2, "metrics": "cofi", "quiet": True}


def audited(files, checkpoints=None, **options):
    return llm_triage.audit(
        files.base, checkpoints or files.lora, **files.corpora | SMALL | options
    )


def work(result):
    done = result.results.work
    return sum(done.units_computed), done.base_reused, done.units_reused


def entries(kind):
    return sorted(Cache(Runtime()).entries(kind))


def test_nothing_that_is_done_is_done_again(files):
    first = audited(files)
    assert work(first) == (6, 0, 0)
    assert work(audited(files, no_op_threshold=50, batch_tokens=99, hessian="exact")) == (0, 0, 6)
    assert work(audited(files, subsets=3)) == (3, 0, 6)
    assert work(audited(files, metrics="cofi,ppl")) == (6, 0, 6)
    both = audited(files, [files.lora, files.full])
    assert work(both) == (6, 6, 0)
    assert numbers(both) == numbers(audited(files, [files.lora, files.full], cache=False))


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"fisher": "sequence"},
        {"group_size": 2},
        {"targets": "ffn"},
        {"sketch": 2},
        {"dtype": "float64"},
        {"max_length": 9},
        {"merge_as": "bfloat16"},
    ],
    ids=str,
)
def test_what_defines_the_numbers_is_in_the_key(files, change):
    audited(files, subsets=1)
    assert work(audited(files, subsets=1, **change))[::2] == (3, 0)


def test_case_08_content_counts_and_paths_do_not(files, tmp_path):
    first = audited(files, files.full)
    folder = shutil.copytree(files.full, tmp_path / "elsewhere")
    rows = [json.dumps({"text": text}) for text in tiny.texts("forget")]
    (tmp_path / "other.jsonl").write_text("\n".join(rows))
    assert work(audited(files, folder, forget=tmp_path / "other.jsonl")) == (0, 0, 6)
    tiny.save(tiny.nudged(tiny.model(), seed=7), folder)
    retrained = audited(files, folder)
    assert work(retrained) == (6, 6, 0) and numbers(retrained) != numbers(first)


@pytest.mark.parametrize(
    "damage",
    [lambda d: d[:-9], lambda d: d[:-9] + bytes([d[-9] ^ 1]) + d[-8:], lambda _: b"[]"],
)
def test_damaged_entries_are_made_again(files, damage):
    first, damaged = audited(files), 0
    for path in entries("sums") + entries("base"):
        damaged += damage(path.read_bytes()) != path.read_bytes()
        path.write_bytes(damage(path.read_bytes()))
    again = audited(files)
    assert damaged == 6 + 6 + 1  # sums, base entries, and the shift from rounding
    assert work(again) == (6, 0, 0) and numbers(again) == numbers(first)
    assert work(audited(files)) == (0, 0, 6)


def test_the_size_limit_evicts_older_runs_but_not_this_one():
    arrays, keys = {"a": np.zeros(1000, dtype=np.uint8)}, [key_of(n) for n in range(4)]
    older = Cache(Runtime(cache_size=2500))
    older._started -= 100
    for key in keys[:3]:
        older.write_arrays(key, arrays)
    assert [older.has_arrays(key) for key in keys] == [True, True, False, False]
    for age, key in zip((50, 60), keys, strict=False):
        os.utime(older._path("base", key), (0, time.time() - age))
    Cache(Runtime(cache_size=2500)).write_arrays(keys[3], arrays)
    assert [older.has_arrays(key) for key in keys] == [True, False, False, True]


def test_a_full_disk_is_one_clear_line(files, cli, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    ran = cli("audit", files.base, files.lora, *files.flags, "--out", tmp_path, "--quiet")
    assert ran.status == 1 and "the disk is full" in ran.err and ran.err.count("\n") == 1
    assert entries("sums") == []


def test_the_cache_is_private_and_the_command_lists_and_clears_it(files, cli, tmp_path):
    folder = tmp_path / "cache"
    audited(files, cache_dir=folder)
    (folder / "base" / "mine.safetensors").write_text("not the cache's")
    assert {p.stat().st_mode & 0o777 for p in (folder, folder / "base", folder / "sums")} == {0o700}

    def counts():
        listed = json.loads(cli("cache", "--cache-dir", folder, "--json").out)
        return listed["sums"]["entries"], listed["base"]["entries"]

    assert counts() == (7, 6)
    assert "6 entries" in cli("cache", "clear", "--only", "base", "--cache-dir", folder).out
    assert counts() == (7, 0)
    assert (folder / "base" / "mine.safetensors").exists()


def test_no_cache_writes_nothing(files, tmp_path):
    audited(files, cache=False, cache_dir=tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


@pytest.fixture(scope="module")
def start(files):
    """Starts the command in a process of its own, forked from one that has imported torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["llm_triage.pipeline.audit", "transformers.models.llama.modeling_llama"]
    )

    def started(out, cache):
        options = ["--samples=3", "--subsets=3", "--probe-count=1", "--quiet"]
        places = ["--out", str(out), "--cache-dir", str(cache)]
        words = ["audit", files.base, files.lora, files.full, *files.flags, *options, *places]
        process = context.Process(target=main, args=(words,))
        process.start()
        return process

    return started


def test_killed_ten_times_or_sharing_a_cache_it_ends_with_the_same_numbers(start, tmp_path):
    for process in [start(tmp_path / name, tmp_path / "shared") for name in ("one", "two")]:
        process.join()
    moments, sums = random.Random(0), Path(tmp_path / "cache" / "sums")
    for saved in sorted(moments.sample(range(1, 48), 10)):  # of 63 entries
        process = start(tmp_path / "killed", tmp_path / "cache")
        while len(list(sums.glob("*.json"))) < saved and process.is_alive():
            time.sleep(0.005)
        time.sleep(moments.uniform(0, 0.03))
        process.kill()
        process.join()
        assert process.exitcode == -9
    start(tmp_path / "killed", tmp_path / "cache").join()
    one, two, killed = (llm_triage.load(tmp_path / name) for name in ("one", "two", "killed"))
    assert numbers(killed) == numbers(one) == numbers(two)
    assert killed.results.work.units_reused > 15
