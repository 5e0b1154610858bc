"""An audit measures what its inputs allow, and opens nothing else."""

import json

import pytest

import llm_triage
from llm_triage.data import data
from llm_triage.errors import InputError, ResourceError
from llm_triage.evidence.registry import select, settle
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.session.request import Request
from llm_triage.session.session import open_session

LIGHT = {"effort": "light", "knowledge.max_facts": 16, "knowledge.samples": 1, "quiet": True}
SMALL = {"samples": 4, "subsets": 2}


@pytest.fixture(autouse=True)
def no_default_corpus(monkeypatch):
    monkeypatch.setattr(data, "open_preset", lambda *given: pytest.fail("a preset was opened"))


def audit(known, *names, **options):
    given = {name: known.files[name] for name in ("facts", *names)}
    return llm_triage.audit(known.base, known.sources("noise"), **given | LIGHT | options)


def kinds(*roles, **keywords):
    request = Request("base", "new", dict.fromkeys(roles, "a.txt"), evidence=select(keywords))
    return list(settle(request).evidence.kinds)


def test_facts_alone_are_a_whole_audit(known, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(UnitScheduler, "__init__", lambda *given: pytest.fail("a Fisher was due"))
    found = audit(known, out=tmp_path / "run")
    own = found["noise"]
    assert (own.knowledge.finding, own.verdict, own.corpora) == ("intact", None, [])
    low, high = own.harm.generic.perplexity_interval
    assert low < own.harm.generic.perplexity_ratio < high
    assert own.harm.adjacent.perplexity_ratio is None
    assert found.results.corpora == [] and found.results.work is None

    run = tmp_path / "run"
    assert cli("check", run, "--require", "knowledge=intact").status == 0
    assert cli("check", run, "--require", "class=no-op").status == 3
    assert cli("report", run, "--formats", "html,csv").status == 0
    assert cli("report", run, "--share", "--formats", "html", "--out", tmp_path / "s").status == 0
    more = ["--effort", "light", "--adjacent-facts", known.files["adjacent_facts"]]
    assert cli("measure", run, "knowledge", *more, "--knowledge.max-facts", 16).status == 0
    assert llm_triage.load(run)["noise"].harm.adjacent.accuracy_change is not None
    for kind, cause in (("drift", "no forget corpus"), ("controls", "builds on the shifts")):
        refused = cli("measure", run, kind)
        assert refused.status == 2 and cause in refused.err


@pytest.mark.parametrize("role", ["forget", "adjacent", "generic", "holdout"])
def test_one_corpus_beside_the_facts_gives_no_class(known, role):
    found = audit(known, role)
    assert (found["noise"].knowledge.finding, found["noise"].verdict) == ("intact", None)
    assert [corpus.role for corpus in found.results.corpora] == [role] * (role != "holdout")
    assert (found["noise"].harm.adjacent.perplexity_ratio is None) == (role != "adjacent")


def test_the_knowledge_is_saved_before_the_shifts_begin(known, tmp_path, monkeypatch, capsys):
    saved = []

    def run(*given):
        saved.append(json.loads((tmp_path / "results.json").read_text())["checkpoints"][0])
        raise ResourceError("memory ran out")

    monkeypatch.setattr(UnitScheduler, "run", run)
    with pytest.raises(ResourceError):
        audit(known, "forget", "adjacent", "generic", out=tmp_path, quiet=False, **SMALL)
    assert saved[0]["knowledge"]["finding"] == "intact" and saved[0]["verdict"] is None
    assert "noise: knowledge=intact" in capsys.readouterr().err


def test_shifts_that_were_left_out_can_be_added(known):
    roles = ("forget", "adjacent", "generic")
    later = audit(known, *roles, shifts=False, metrics="cofi", **SMALL)
    assert later["noise"].verdict is None
    at_once = audit(known, *roles, metrics="cofi", **SMALL)["noise"]
    assert at_once.verdict and later.measure("shifts")["noise"].verdict == at_once.verdict


def test_an_audit_that_measures_nothing_leaves_the_folder_as_it_was(files, tmp_path, monkeypatch):
    given = files.corpora | SMALL | {"metrics": "ppl", "out": tmp_path}
    llm_triage.audit(files.base, files.lora, documents=True, **given)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def run(*given):
        raise KeyboardInterrupt

    monkeypatch.setattr(UnitScheduler, "run", run)
    with pytest.raises(KeyboardInterrupt):
        llm_triage.audit(files.base, files.full, **given)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_built_in_text_stands_in_for_generic_alone(files):
    request = Request(files.base, files.lora, {}, evidence=select({"facts": "unread.csv"}))
    session = open_session(settle(request))
    assert session.corpora == session.samples_of("forget") == session.samples_of("adjacent") == []
    assert len({sample.document for sample in session.samples_of("generic")}) == 100


def test_an_implied_kind_needs_its_inputs():
    assert kinds(facts="f", holdout="h", reference="r") == ["knowledge"]
    assert kinds("forget", facts="f", holdout="h") == ["knowledge", "documents"]
    assert kinds("forget", "adjacent", reference="r") == ["shifts", "controls"]
    assert kinds("forget", "adjacent", facts="f", shifts=False) == ["knowledge"]


@pytest.mark.parametrize(
    ("roles", "keywords", "cause"),
    [
        ((), {}, "nothing to measure. Give --facts"),
        (("forget",), {}, "no adjacent corpus. Give --adjacent"),
        ((), {"facts": "f", "documents": True}, "no forget corpus, which --documents needs"),
        ((), {"facts": "f", "controls": True}, "--controls builds on the shifts"),
        ((), {"effort": "light", "knowledge.effort": "full"}, "one option, with two values"),
    ],
)
def test_what_was_asked_for_by_name_is_not_dropped(roles, keywords, cause):
    with pytest.raises(InputError, match=cause):
        kinds(*roles, **keywords)


def test_options_of_the_shifts_ask_for_them(known):
    with pytest.raises(InputError, match="no forget corpus"):
        audit(known, quick=True)


def test_a_kind_that_is_switched_off_is_not_implied():
    assert kinds("forget", "adjacent", holdout="h", documents=False) == ["shifts"]
    assert kinds("forget", "adjacent", facts="f", knowledge=False) == ["shifts"]
    assert kinds(facts="f", effort="light", **{"knowledge.effort": "light"}) == ["knowledge"]


def test_a_benchmark_of_facts_alone_asks_for_the_knowledge():
    request = Request("base", "new", {}, benchmark="rwku")
    assert list(settle(request).evidence.kinds) == ["knowledge"]


def test_a_study_and_a_forecast_take_facts_alone(known, cli, tmp_path):
    checkpoint, facts = known.checkpoints["noise"].path, known.files["facts"]
    plan = json.loads(
        cli("audit", known.base, checkpoint, "--facts", facts, "--dry-run", "--json").out
    )
    assert plan["units"] == plan["disk_bytes"] == 0 and list(plan["evidence"]) == ["knowledge"]
    study = tmp_path / "study.yaml"
    study.write_text(
        f"version: 1\nmodels: {{one: {{source: {known.base}, checkpoints: [{checkpoint}]}}}}\n"
        f"evidence: {{facts: {facts}, effort: light}}\nreport: {{formats: html}}\n"
    )
    assert llm_triage.study(study)["one"]["noise"].knowledge.finding == "intact"
    study.write_text(study.read_text() + "methods: {ga: {}}\n")
    with pytest.raises(InputError, match="no forget corpus"):
        llm_triage.study(study)


def test_a_warning_is_shown_once(files, cli, tmp_path):
    words = ["audit", files.base, files.lora, *files.flags, "--metrics", "cofi", "--samples", 2]
    for quiet in ([], ["--quiet"]):
        done = cli(*words, "--out", tmp_path, *quiet)
        assert done.err.count("The thresholds were set") == 1 and "Rule:" not in done.out
    assert "Rule:" in cli("report", tmp_path, "--details", "--formats", "html").out
