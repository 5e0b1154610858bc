"""Staging, on a mock of the hub's download call."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import tiny
from huggingface_hub.utils import filter_repo_objects

from llm_triage.data.benchmarks import BENCHMARKS
from llm_triage.pipeline import fetch

WIKITEXT = "hf:Salesforce/wikitext:wikitext-2-raw-v1:train"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOFU = ["hf:locuslab/TOFU:forget10:train", "hf:locuslab/TOFU:retain90:train"]


@pytest.fixture
def remote(files, embedder, tmp_path, monkeypatch):
    """The hub's repositories. A download copies from them to a cache, and offline cannot."""
    root, cache = tmp_path / "remote", tmp_path / "cache"
    for repo, folder in {"org/base": files.base, "org/lora": files.lora, MINILM: embedder}.items():
        shutil.copytree(folder, root / repo)
    config = root / "org/lora/adapter_config.json"
    named = json.loads(config.read_text()) | {"base_model_name_or_path": "org/base"}
    config.write_text(json.dumps(named))
    texts = {"Salesforce/wikitext/wikitext-2-raw-v1": "generic", "org/pile": "adjacent"}
    for folder, role in texts.items():
        (root / folder).mkdir(parents=True)
        (root / folder / "train-0.txt").write_text("\n".join(tiny.texts(role, 30)))

    def download(repo, *, allow_patterns, local_files_only, ignore_patterns=None, **_):
        if not ((cache if local_files_only else root) / repo).is_dir():
            raise FileNotFoundError(repo)
        names = [path.relative_to(root / repo).as_posix() for path in (root / repo).rglob("*.*")]
        wanted = {"allow_patterns": allow_patterns, "ignore_patterns": ignore_patterns}
        (cache / repo).mkdir(parents=True, exist_ok=True)
        for name in [] if local_files_only else filter_repo_objects(names, **wanted):
            (cache / repo / name).parent.mkdir(exist_ok=True)
            shutil.copy(root / repo / name, cache / repo / name)
        return str(cache / repo)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    return root


@pytest.fixture
def asked(cli, monkeypatch):
    """What a command would have staged."""
    monkeypatch.setattr(fetch, "_stage", lambda *_: ("staged", ""))

    def sources(command):
        done = cli("fetch", *command.split(), "--json")
        assert done.status == 0, done.err
        return {item["source"] for item in json.loads(done.out)["items"]}

    return sources


def test_after_fetch_the_audit_runs_offline(cli, remote, files):
    command = ["audit", "org/base", "a=org/lora", "--forget", files.corpora["forget"], "--offline"]
    command += ["--retain", "hf:org/pile", "--metrics", "cofi", "--samples", "4", "--out", "run"]
    assert cli(*command, "--dry-run").status == 2
    assert cli("fetch", *command).status == 0
    assert not Path("run").exists()
    shutil.rmtree(remote)
    assert "The time is for all of --retain" in cli(*command, "--dry-run").out
    assert cli(*command).status == 0
    shutil.rmtree(Path("cache", MINILM))
    assert "llm-triage fetch" in cli(*command, "--no-collateral", "--dry-run").err


def test_an_adapter_brings_its_base_and_a_failure_does_not_stop_the_rest(cli, remote):
    done = cli("fetch", "audit", "org/lora", "org/typo", "/cluster/npo", "--json")
    statuses = {item["source"]: item["status"] for item in json.loads(done.out)["items"]}
    staged = dict.fromkeys(["org/lora", "org/base", WIKITEXT], "staged")
    assert statuses == staged | {"org/typo": "missing", "/cluster/npo": "local"}
    assert done.status == 2


def test_a_model_in_pickles_is_not_called_staged(cli, remote):
    (remote / "org/base/model.safetensors").rename(remote / "org/base/pytorch_model.bin")
    done = cli("fetch", "demo", "--model", "org/base")
    assert (done.status, "--allow-pickle" in done.out) == (2, True)
    assert cli("fetch", "demo", "--model", "org/base", "--allow-pickle").status == 0


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("audit o/b n=o/c --benchmark tofu", ["o/b", "o/c", *TOFU, WIKITEXT]),
        ("audit o/b --benchmark tofu --data-dir d --tokenizer o/t", ["o/b", "o/t"]),
        ("audit o/b --benchmark tofu --retain p --generic g", ["o/b", TOFU[0], MINILM]),
        (
            "audit o/b --benchmark tofu --behaviour",
            ["o/b", *TOFU, WIKITEXT, *map(str, BENCHMARKS["tofu"].behaviour_data)],
        ),
        (
            "audit o/b --generic g --reference o/r --holdout hf:o/h --forget-questions hf:o/q",
            ["o/b", "o/r", "hf:o/h::train", "hf:o/q::train"],
        ),
        ("validate o/b --forget f --adjacent a", ["o/b", WIKITEXT, MINILM]),
        ("unlearn npo o/b --benchmark tofu", ["o/b", *TOFU]),
        ("unlearn rmu o/b --benchmark wmdp --forget f", ["o/b", WIKITEXT.replace("train", "test")]),
        ("unlearn atu o/b --forget f", ["o/b", "sentence-transformers/all-mpnet-base-v2"]),
        ("finetune o/b --data x=hf:o/d --data f", ["o/b", "hf:o/d::train"]),
        ("audit o/b o/c --facts f", ["o/b", "o/c"]),
        ("demo --model o/b", ["o/b"]),
        ("demo", []),
    ],
)
def test_what_a_command_needs(asked, command, expected):
    assert asked(command) == set(expected)


def test_what_a_study_needs(asked, tmp_path):
    study = tmp_path / "study.yaml"
    study.write_text(
        "version: 1\ndata: {benchmark: tofu}\nmodels: {one: o/one, two: o/two}\n"
        "methods: {npo: {}, atu: {embedder: o/e, concept: authors}}\n"
    )
    assert asked(f"study {study}") == {"o/one", "o/two", "o/e", *TOFU, WIKITEXT}
    assert "o/one" not in asked(f"study {study} --model two")


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        ("", "whole command"),
        ("audti o/b", "Did you mean audit?"),
        ("audit o/b --benchmark tofuu", "Did you mean tofu?"),
        ("audit o/b --benchmarc tofu", "--help"),
    ],
)
def test_a_bad_command_is_refused(cli, remote, command, cure):
    done = cli("fetch", *command.split())
    assert (done.status, cure in done.err) == (2, True)
