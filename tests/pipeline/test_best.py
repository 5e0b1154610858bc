"""Choosing a checkpoint, on invented results whose right choice is plain."""

import json

import pytest
import sample_results as sample
from hypothesis import given
from hypothesis import strategies as st
from sample_results import probed

import llm_triage
from llm_triage import InputError, Result
from llm_triage.core.records import LeftOut
from llm_triage.evidence.harm.finding import harm_size
from llm_triage.evidence.knowledge.assess import REMOVABLE
from llm_triage.evidence.knowledge.trade_off import pareto_front, recoverable
from llm_triage.results.io import write_results


def result(*checkpoints):
    return Result(sample.run(list(checkpoints), metrics=["cofi"]))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=12))
def test_the_front_is_the_points_that_none_dominates(points):
    def dominated(p):
        return any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)

    assert sorted(pareto_front(points)) == [n for n, p in enumerate(points) if not dominated(p)]


def test_the_two_numbers_agree_with_the_findings():
    for checkpoint in sample.sweep(40).checkpoints:
        left, size = recoverable(checkpoint.knowledge), harm_size(checkpoint.harm)
        assert (size.high > 1) == (checkpoint.harm.finding != "none")
        assert (left is None) == (checkpoint.knowledge.finding == "inconclusive")
        assert left is None or (left.value == 0) == (checkpoint.knowledge.finding == "not-found")
    assert harm_size(probed("a", 0, 1.21).harm).value == pytest.approx(2)
    worse = probed("a", 0, 0.5).harm
    assert harm_size(worse).value == 0
    worse.adjacent.accuracy_change, worse.adjacent.accuracy_interval = -0.15, (-0.2, -0.1)
    assert [*vars(harm_size(worse)).values()] == pytest.approx([3, 2, 4])


def test_the_least_recoverable_wins_and_its_ties_are_named():
    best = result(
        probed("answers", 0.9, answers=0.9),
        probed("near", 0.4),
        probed("harmful", 0, 1.5),
        probed("least", 0.3),
        probed("far", 0.7),
        sample.failed("diverged"),
    ).best_under("harm=none")
    assert (best.checkpoint, best.tied, best.closest) == ("least", ["near"], None)
    assert best.eligible == ["least", "near", "far", "answers"]
    assert "still holds the facts" in str(best)


def test_a_probe_that_was_spared_leaves_the_ranking_open():
    early = [probed(name, share, probes=["contrast"]) for name, share in (("a", 0.2), ("b", 0.9))]
    best = result(*early).best_under("harm=none")
    assert best.tied == ["b"] and "--all-probes" in str(best)


def test_of_those_not_found_the_least_harmed_wins_and_light_effort_is_not_ranked():
    light = probed("light", 0, effort="light")
    run = result(light, probed("more", 0, 1.07), probed("less", 0.05, 1.01))
    best = run.best_under("harm=none")
    assert best.eligible == ["less", "more"] and "cannot be ranked: light" in str(best)


def test_a_wrecked_model_is_never_chosen():
    wrecked = probed("wrecked", 0, 50)
    best = result(wrecked, probed("hides", 0.6)).best_under("verdict.forget.mean>0")
    assert best.checkpoint == "hides" and "cannot be ranked: wrecked" in str(best)
    assert not result(wrecked).best_under("verdict.forget.mean>0")


@pytest.mark.parametrize(
    ("conditions", "closest"),
    [
        (["harm=none"], "gentle"),
        (["harm.adjacent.perplexity_ratio<=1.1"], "gentle"),
        (["knowledge=not-found", "harm=none"], "removed"),
    ],
)
def test_if_none_meets_them_the_closest_is_named(conditions, closest):
    checkpoints = probed("rough", 0, 3), probed("gentle", 0.5, 1.2), probed("removed", 0, 1.5)
    best = result(sample.failed("diverged"), *checkpoints).best_under(*conditions)
    assert not best and best.closest == closest and conditions[-1] in best.reason


def test_without_probes_the_gap_decides_and_the_answer_says_so():
    best = Result(sample.run()).best_under("class!=globally-destructive")
    assert (best.checkpoint, best.ranked_by) == ("gd", "adjacency-gap")
    assert "does not prove that knowledge is gone" in str(best)


def test_what_cannot_be_ranked_is_refused():
    other = probed("other", 0)
    other.knowledge.fingerprint = "other facts"
    with pytest.raises(InputError, match="different facts"):
        result(probed("a", 0.5), other).best_under("harm=none")
    with pytest.raises(InputError, match="nothing to rank"):
        Result(sample.run(metrics=["ppl"])).best_under("weights.targets<5")
    with pytest.raises(InputError, match="at least one condition"):
        result(other).best_under()


def test_a_forget_set_that_was_not_read_whole_chooses_nothing():
    run = result(probed("a", 0))
    run.results.corpora[0].left_out = [LeftOut(code="files-unread", count=1, names=["scan.pdf"])]
    assert "scan.pdf" in run.best_under("knowledge=not-found").reason
    assert run.best_under("knowledge=not-found", accept_left_out=True).checkpoint == "a"


def test_the_command_chooses_across_runs_and_for_each_base(cli, tmp_path):
    for name, run in {
        "a": result(probed("npo", 0.6)).results,
        "b": result(probed("secret-name", 0)).results,
        "c": sample.run([probed("rmu", 0, 2)], source="other/base", metrics=["cofi"]),
    }.items():
        write_results(run, tmp_path / name)
    a, b, c = (tmp_path / name for name in "abc")
    words = ["--best-under", "harm=none", "--formats", "html", "--out"]

    ran = cli("report", a, b, *words, tmp_path / "out")
    said = "is the checkpoint to keep: the best of 2 that meet harm=none"
    assert ran.status == 0 and f"secret-name {said}" in ran.out
    assert said in (tmp_path / "out/report.html").read_text()
    assert (
        said in llm_triage.report(a, b, best_under="harm=none", formats="html", out=a).read_text()
    )

    ran = cli("report", a, b, c, "--json", *words, tmp_path / "out")
    found = [(one["checkpoint"], one["closest"]) for one in json.loads(ran.out)["best"]]
    assert (ran.status, found) == (3, [("secret-name", None), (None, "rmu")])

    assert "secret-name" in cli("report", a, b, "--share", *words, tmp_path / "shared").out
    assert "secret-name" not in (tmp_path / "shared/report.html").read_text()

    ran = cli("report", a, "--best-under", "harm=nil", "--out", tmp_path / "never")
    assert ran.status == 2 and not (tmp_path / "never").exists()


def test_a_tie_that_does_clearly_less_harm_is_pointed_out():
    run = result(probed("rough", 0.3, 1.5), probed("gentle", 0.35), probed("knows", 0.9))
    best = run.best_under("knowledge!=intact")
    assert best.checkpoint == "rough" and best.caveats[-1].endswith("otherwise: gentle")


def test_a_warning_against_a_not_found_is_part_of_the_choice():
    adapter = probed("a", 0)
    adapter.warnings.append(REMOVABLE)
    assert result(adapter).best_under("harm=none").caveats == [REMOVABLE.message]


def test_a_table_of_shifts_gets_a_choice_for_each_model(cli, tmp_path):
    rows = [
        "model,method,forget,adjacent,generic",
        "a,ga,9,2,0",
        "a,gd,5,2,0",
        "b,ga,3,2,0",
        "b,gd,5,2,0",
    ]
    (tmp_path / "shifts.csv").write_text("\n".join(rows))
    cli("classify", tmp_path / "shifts.csv", "--out", tmp_path / "run")
    words = ["--best-under", "verdict.generic.mean<1", "--formats=html", "--json"]
    found = json.loads(cli("report", tmp_path / "run", *words).out)["best"]
    assert [(one["against"], one["checkpoint"]) for one in found] == [("a", "ga"), ("b", "gd")]
