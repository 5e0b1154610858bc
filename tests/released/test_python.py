"""The Python names of a release. Later ones may add names and optional parameters."""

import functools
import inspect
import json

import pytest
import torch

import llm_triage

CORPORA = {role: f"text/{role}.txt" for role in ("forget", "adjacent", "generic")}
TEXTS = {"forget": CORPORA["forget"], "retain": CORPORA["adjacent"]}


def test_names_and_members(pinned, release):
    names = pinned("names")[""]
    assert set(names) <= set(llm_triage.__all__)
    assert all(hasattr(llm_triage, name) for name in names)
    owners = {"Result": llm_triage.load(release), "Method": llm_triage.Method}
    for owner, members in pinned("members").items():
        assert set(members) <= set(dir(owners[owner]))


def test_signatures(pinned):
    for name, before in pinned("signature").items():
        function = functools.reduce(getattr, name.split("."), llm_triage)
        now = dict(inspect.signature(function).parameters)
        order = list(now)
        for position, (key, kind, *default) in enumerate(before):
            if kind.startswith("VAR_"):
                assert kind in [parameter.kind.name for parameter in now.values()], name
                continue
            parameter = now.pop(key)
            assert parameter.kind.name in (kind, "POSITIONAL_OR_KEYWORD"), (name, key)
            if kind != "KEYWORD_ONLY":
                assert order.index(key) == position, (name, key)
            if default:
                assert json.loads(json.dumps([parameter.default])) == default, (name, key)
        added = [p for p in now.values() if not p.kind.name.startswith("VAR_")]
        assert [p.name for p in added if p.default is p.empty] == [], name


def test_errors(pinned):
    for name in ("TriageError", "InputError"):
        parents, code, exit_status = pinned("error")[name]
        error = getattr(llm_triage, name)("the cause", "a subject")
        assert set(parents) <= {parent.__name__ for parent in type(error).__mro__}
        assert (error.code, error.exit_status) == (code, exit_status)
        assert (error.message, error.subjects) == ("the cause", ["a subject"])


def test_the_keywords_of_audit_classify_and_the_callback(pinned, project):
    keywords = pinned("keywords")
    small = {"samples": 2, "subsets": 1, "metrics": ["ppl"], "quiet": True}
    spelled, silent = (
        llm_triage.audit("models/base", "models/lora", **CORPORA, **options | small).to_dict()
        for options in (keywords["audit"], {})
    )
    assert spelled["protocol"] == silent["protocol"]
    assert spelled["checkpoints"] == silent["checkpoints"]

    shifts = {"forget": [(9, 1)], "adjacent": [(2, 1)], "generic": {"wiki": (0.5, 0.1)}}
    verdict = llm_triage.classify(**shifts, **keywords["classify"])
    assert verdict == llm_triage.classify(**shifts)
    assert (verdict.label, verdict.adjacency_gap) == ("partially-localized", 7)

    assert llm_triage.TriageCallback(**CORPORA, **keywords["TriageCallback"]).results is None


def test_the_keywords_of_unlearn_and_finetune(pinned, project):
    calls = {
        "unlearn": functools.partial(llm_triage.unlearn, "gd", "models/base", **TEXTS),
        "finetune": functools.partial(llm_triage.finetune, "models/base", data=TEXTS["forget"]),
    }
    for name, call in calls.items():
        folders = [
            call(out=f"{name}-{len(options)}", **options | {"steps": 2, "quiet": True})
            for options in (pinned("keywords")[name], {})
        ]
        spelled, silent = (next(f.glob("*.safetensors")).read_bytes() for f in folders)
        assert spelled == silent


def test_what_a_method_of_ones_own_may_use(project):
    seen = []

    class Own(llm_triage.Method):
        lr = 1e-2

        def __init__(self, weight):
            self.weight = weight

        def prepare(self, learner, setup):
            self.state["direction"] = torch.ones(16)

        def forget_loss(self, learner, batch):
            tokens, rows = int(batch.mask.sum()), len(batch.texts)
            assert isinstance(learner.model, torch.nn.Module)
            assert batch.ids.shape == batch.mask.shape and len(batch.ids) == rows
            assert learner.logits(batch).shape == (tokens, 258)
            assert learner.hidden(batch, 1).shape == (tokens, 16)
            assert learner.sequence_nll(batch).shape == (rows,)
            loss = learner.cross_entropy(batch)
            scored = (learner.sequence_nll(batch).sum() / loss).item()
            assert scored == pytest.approx(tokens - rows, rel=1e-4)
            with learner.frozen():
                start = learner.cross_entropy(batch)
            assert loss.requires_grad and not start.requires_grad
            seen.append((batch.topic, abs(loss.item() - start.item()) > 1e-4))
            return (learner.hidden(batch, 0) @ self.state["direction"]).mean() - self.weight * loss

        def retain_loss(self, learner, batch):
            return self.alpha * learner.cross_entropy(batch)

    options = {"out": "own", "steps": 2, "lora_dropout": 0.0, "quiet": True}
    folder = llm_triage.unlearn(Own(2), "models/base", **TEXTS, **options)
    assert seen == [(0, False), (0, True)]
    tags = json.loads((folder / "llm_triage.json").read_text())["tags"]
    assert (tags["method"].lower(), tags["lr"]) == ("own", 1e-2)
