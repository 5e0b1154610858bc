"""Presets and hub data sets, on a mock of the hub's download call and on folders."""

import json
import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import errors
from huggingface_hub.utils import filter_repo_objects

from llm_triage import InputError
from llm_triage.core.settings import Loading, Reading
from llm_triage.data.benchmarks import BENCHMARKS, find_benchmark
from llm_triage.data.data import hub_data, open_corpora, open_roles
from llm_triage.data.hub import HubData

CARD = """---
configs:
- config_name: one
  data_files:
  - split: test
    path: odd/place*
- config_name: two
  data_files: two.json
---
"""


def opened(benchmark, data_dir=None, offline=False, **roles):
    return open_roles(roles, benchmark, data_dir, Reading(), Loading(offline=offline))


def said(data, shard=0):
    return f"{data.repo} {data.config} {data.split} {shard}"


def splits_of(benchmark):
    return [data for role in BENCHMARKS[benchmark].corpora.values() for data in role.values()]


@pytest.fixture
def remote(tmp_path):
    """Every preset's repositories, laid out as on the hub."""
    root = tmp_path / "remote"
    for data in {data for benchmark in BENCHMARKS for data in splits_of(benchmark)}:
        repo = root / data.repo
        repo.mkdir(parents=True, exist_ok=True)
        (repo / "loader.py").write_text("raise SystemExit('remote code ran')")
        if data.repo.endswith("TOFU"):
            rows = [json.dumps({"text": said(data, shard)}) for shard in range(2)]
            (repo / f"{data.config}.json").write_text("\n".join(rows))
            continue
        folder = repo / (data.config or "data")
        folder.mkdir(exist_ok=True)
        for shard in range(2):
            table = pa.table({"text": ["", f" {said(data, shard)} \n"]})
            pq.write_table(table, folder / f"{data.split}-0000{shard}-of-00002.parquet")
    return root


@pytest.fixture
def hub(remote, tmp_path, monkeypatch):
    state = SimpleNamespace(fetched=[], refusals={})

    def download(repo, *, repo_type, revision, allow_patterns, local_files_only):
        assert repo_type == "dataset"
        if repo in state.refusals:
            raise state.refusals[repo]
        names = [p.relative_to(remote / repo).as_posix() for p in (remote / repo).rglob("*.*")]
        for name in filter_repo_objects(names, allow_patterns=allow_patterns):
            target = tmp_path / "cache" / repo / name
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(remote / repo / name, target)
            state.fetched.append(name)
        return str(tmp_path / "cache" / repo)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return state


@pytest.mark.parametrize("benchmark", [name for name in BENCHMARKS if splits_of(name)])
def test_presets_from_the_hub_and_from_a_folder(benchmark, hub, remote):
    for corpora in (opened(benchmark), opened(benchmark, remote)):
        assert len(corpora) == len(splits_of(benchmark))
        for corpus in corpora:
            data = BENCHMARKS[benchmark].corpora[corpus.role][corpus.name]
            assert [(d.id, d.text) for d in corpus] == [(str(n), said(data, n)) for n in (0, 1)]
    assert "loader.py" not in hub.fetched


def test_wmdp_pairs_its_topics_and_a_given_role_wins(hub):
    assert [c.name for c in opened("wmdp")] == ["bio", "cyber", "bio", "cyber", "wikitext"]
    hub.fetched.clear()
    assert opened("wmdp", forget=["My text."])[0][0].text == "My text."
    assert not any("forget" in name or name.startswith("data/") for name in hub.fetched)
    assert opened(None, forget=["A text."], adjacent=["B text."])[2].name == "wikitext"


@pytest.mark.parametrize(("kind", "status"), [("GatedRepoError", 401), ("HfHubHTTPError", 403)])
def test_case_22_a_gated_corpus_explains_access(kind, status, hub, remote):
    refusal = getattr(errors, kind)("no", response=Mock(status_code=status, headers={}))
    hub.refusals["cais/wmdp-bio-forget-corpus"] = refusal
    with pytest.raises(InputError, match=r"gated.*hf auth login.*--forget") as caught:
        opened("wmdp")
    assert "cais/wmdp-bio-forget-corpus" in caught.value.subjects[0]
    shutil.rmtree(remote / "cais/wmdp-bio-forget-corpus")
    with pytest.raises(InputError, match=r"no copy.*--forget FILE"):
        opened("wmdp", remote)


def test_a_card_says_where_a_split_is(hub, write, texts):
    write("remote/me/set/README.md", CARD)
    write("remote/me/set/odd/place.csv", "text\nFrom one.")
    write("remote/me/set/odd/place.pkl", "never fetched")
    write("remote/me/set/two.json", '["From two."]')
    assert texts("hf:me/set:one:test") == ["From one."]
    assert texts("name=hf://datasets/me/set@v1:two") == ["From two."]
    assert "odd/place.pkl" not in hub.fetched
    for spec, cause in (("hf:me/set", "several configs"), ("hf:me/set:one", "no data files")):
        with pytest.raises(InputError, match=cause):
            texts(spec)
    assert hub_data(["a.txt", ("n=hf:me/set@v1:two",)]) == [HubData("me/set", "two", "train", "v1")]


def test_offline_and_data_dir_read_a_real_hub_cache(remote, write, tmp_path, monkeypatch):
    cache, commit = tmp_path / "hub", "0" * 40
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    for repo in ("locuslab/TOFU", "Salesforce/wikitext"):
        name = f"datasets--{repo.replace('/', '--')}"
        shutil.copytree(remote / repo, cache / name / "snapshots" / commit)
        write(f"hub/{name}/refs/main", commit)
    wanted = [corpus.fingerprint for corpus in opened("tofu", remote)]
    for corpora in (opened("tofu", offline=True), opened("tofu", cache)):
        assert [corpus.fingerprint for corpus in corpora] == wanted
    with pytest.raises(InputError, match="not in the local hub cache"):
        open_corpora("hf:me/absent", "forget", Reading(), Loading(offline=True))


def test_a_wrong_or_partial_copy_is_refused(remote):
    with pytest.raises(InputError, match="no copy"):
        opened("muse-books", remote / "muse-bench/MUSE-News", generic=["A text."])
    next((remote / "cais/wmdp-corpora/bio-retain-corpus").iterdir()).unlink()
    with pytest.raises(InputError, match="only 1 of the split's 2 files"):
        opened("wmdp", remote)


def test_preset_readings():
    chat = Reading(**find_benchmark("tofu-chat").reading)
    assert (chat.chat_template, chat.score) == (True, "answer")
    assert find_benchmark("tofu").reading == {}
    with pytest.raises(InputError, match="Did you mean muse-news"):
        find_benchmark("muse-new")


def test_presets_on_the_real_files(shared_data):
    def summary(benchmark):
        return [(len(c), [w.code for w in c.warnings]) for c in opened(benchmark, shared_data)]

    assert summary("tofu") == [(400, []), (3600, []), (2891, ["stand-in"])]
    assert summary("muse-news") == [(count, ["stand-in"]) for count in (100, 100, 2891)]
