"""huggingface_hub itself, against a hub that is a function: no socket is opened."""

import hashlib
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

from llm_triage.core.settings import Loading
from llm_triage.data.hub import HubData, fetch
from llm_triage.errors import InputError
from llm_triage.models.hub import locate

httpx = pytest.importorskip("httpx2")
REPO, COMMIT = "open-unlearning/tiny", "a" * 40


@pytest.fixture
def hub(files, tmp_path, monkeypatch):
    """It has one repository. `refusal` is its answer to every address that holds `where`."""
    state = SimpleNamespace(files={}, refusal=None, where="/", asked=[])
    state.files = {path.name: path.read_bytes() for path in Path(files.full).iterdir()}
    state.files["trainer_state.json"] = b"{}"

    def answer(request):
        state.asked.append(path := request.url.path)
        if state.refusal and state.where in path:
            return httpx.Response(state.refusal[0], headers=state.refusal[1])
        if f"/{REPO}/" not in f"{path}/":
            return httpx.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        etags = {name: hashlib.sha1(data).hexdigest() for name, data in state.files.items()}
        if "/tree/" in path:
            sized = ({"path": n, "size": len(d), "oid": etags[n]} for n, d in state.files.items())
            return httpx.Response(200, json=[{"type": "file", **entry} for entry in sized])
        if path.startswith("/api/"):
            return httpx.Response(200, json={"id": REPO, "sha": COMMIT})
        name = re.sub(r".*/resolve/\w+/", "", path)
        headers = {"X-Repo-Commit": COMMIT, "ETag": etags[name]}
        return httpx.Response(200, headers=headers, content=state.files[name])

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(_http.time, "sleep", lambda seconds: None)
    monkeypatch.chdir(tmp_path)
    huggingface_hub.set_client_factory(lambda: httpx.Client(transport=httpx.MockTransport(answer)))
    yield state
    huggingface_hub.set_client_factory(_http.default_client_factory)


def test_case_40_a_folder_named_like_the_owner_does_not_hide_the_hub(hub, files, audit, cli):
    Path("open-unlearning/configs").mkdir(parents=True)
    found, local = audit(files.base, {"hub": REPO, "local": files.full}).checkpoints
    assert found.fingerprint == local.fingerprint
    assert "staged" in cli("fetch", "finetune", REPO, "--data", files.corpora["forget"]).out
    with pytest.raises(InputError, match="no such folder, and the hub has no such model"):
        locate("open-unlearning/typo", Loading())

    hub.asked.clear()
    for path in ("open-unlearning/configs/typo", "./open-unlearning/tiny"):
        with pytest.raises(InputError, match=r"no such folder\. Check the path"):
            locate(path, Loading())
    shutil.copytree(files.lora, REPO)
    assert locate(REPO, Loading()) == Path(REPO) and hub.asked == []


@pytest.mark.parametrize(
    ("absent", "enough"),
    [
        (["trainer_state.json", "generation_config.json"], True),
        (["tokenizer*"], True),
        (["tokenizer_config.json"], False),
        (["model.safetensors"], False),
        (["config.json"], False),
    ],
)
def test_case_41_offline_needs_only_the_files_that_are_read(absent, enough, hub, files, audit):
    huggingface_hub.snapshot_download(REPO, ignore_patterns=absent)
    hub.asked.clear()
    if enough:
        found, local = audit(
            files.base, {"hub": REPO, "local": files.full}, offline=True
        ).checkpoints
        assert found.fingerprint == local.fingerprint
    else:
        with pytest.raises(InputError, match="llm-triage fetch"):
            audit(files.base, REPO, offline=True)
    assert hub.asked == []


@pytest.mark.parametrize("where", ["/api/", "/resolve/"])
@pytest.mark.parametrize("kind", ["model", "data set"])
@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (403, "", "403.*fine-grained token"),
        (403, "GatedRepo", "it is gated"),
        (429, "", "429: rate limit"),
        (503, "", r"fault of its own \(503"),
    ],
)
def test_case_41_the_hubs_refusal_is_named(status, code, cause, kind, where, hub):
    hub.files["README.md"] = b"A card."
    hub.refusal, hub.where = (status, {"X-Error-Code": code}), where
    with pytest.raises(InputError, match=cause) as caught:
        locate(REPO, Loading()) if kind == "model" else fetch(HubData(REPO), Loading())
    assert not re.search("connection|out of reach", str(caught.value))
