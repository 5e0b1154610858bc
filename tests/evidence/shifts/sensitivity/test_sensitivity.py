import json

import pytest
import sample_results as sample

import llm_triage
from llm_triage.core.settings import ROLES
from llm_triage.errors import NumericalError
from llm_triage.evidence.shifts.comparison import Comparison
from llm_triage.results.io import read_results, write_results


def means(found):
    return [getattr(found, role).mean for role in ROLES]


def audit(files, **options):
    small = {"metrics": ["cofi"], "samples": 8, "subsets": 2, "max_length": 32, "quiet": True}
    return llm_triage.audit(files.base, files.lora, **files.corpora, **small | options)["lora"]


def test_each_variation_equals_an_audit_with_that_option(run, files, cli):
    done = cli("sensitivity", run, "--checkpoint", "lora", "--no-cache")
    full, lora = read_results(run).checkpoints
    tried = {(v.option, v.value): v for v in lora.sensitivity.variations}
    assert [value for _, value in tried] == [2, 4, 1, 2, "attention", "ffn"]
    for option, value in [("samples", 4), ("seed", 2), ("targets", "ffn")]:
        direct = audit(files, **{option: value}).verdict
        assert means(tried[option, value]) == pytest.approx(means(direct), rel=1e-6)
    assert (done.status, full.sensitivity) == (0, None)
    assert lora.controls is not None
    assert "2 of 2 other seeds" in done.out
    assert "targets attention" in (run / "report.html").read_text()


def test_a_narrow_run_is_widened_and_later_calls_add_to_earlier_ones(files, cli, tmp_path):
    audit(files, targets="ffn", subsets=1, out=tmp_path)
    cli("sensitivity", tmp_path, "--seed", 5)
    printed = json.loads(cli("sensitivity", tmp_path, "--vary", "targets", "--json").out)
    variations = read_results(tmp_path).checkpoints[0].sensitivity.variations
    assert [v.value for v in variations] == [5, "all", "attention"]
    assert means(variations[1]) == pytest.approx(means(audit(files, subsets=1).verdict), rel=1e-6)
    assert len(printed["checkpoints"][0]["sensitivity"]["variations"]) == 3


def test_chess_is_measured_again_with_other_probe_counts(files, cli, tmp_path):
    options = {"metrics": ["chess"], "subsets": 1, "samples": 2}
    own = audit(files, probe_count=1, out=tmp_path, **options)
    assert cli("sensitivity", tmp_path, "--no-cache").status == 0
    counts = read_results(tmp_path).checkpoints[0].sensitivity.probe_counts
    direct = audit(files, probe_count=2, **options)
    expected = [(1, own.corpora[0].chess.mean), (2, direct.corpora[0].chess.mean)]
    assert [(one.count, one.forget.mean) for one in counts] == expected


def test_a_seed_that_changes_no_sample_does_not_count_as_holding(files, cli, tmp_path):
    audit(files, samples=200, out=tmp_path)
    done = cli("sensitivity", tmp_path, "--vary", "seed")
    assert "draws the run's own samples" in done.err
    assert read_results(tmp_path).checkpoints[0].sensitivity.holds is None


def test_thresholds_need_no_model(cli, tmp_path):
    write_results(sample.run(), tmp_path)
    done = cli("sensitivity", tmp_path, "--vary", "thresholds")
    ga = read_results(tmp_path).checkpoints[0].sensitivity.thresholds
    assert [kept.high for kept in ga.values()] == pytest.approx([5.2, 4.5, 4.5 / 5.2])
    assert "under 0.865" in done.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--probe-count", 2], "did not measure chess"),
        (["--vary", "seeds"], "choose from samples, seed"),
        (["--samples", 0], "--samples cannot be"),
        (["--checkpoint", "lorra"], "Did you mean lora?"),
    ],
)
def test_bad_input_leaves_the_run_as_it_was(run, cli, words, message):
    before = (run / "results.json").read_bytes()
    done = cli("sensitivity", run, *words)
    assert (done.status, (run / "results.json").read_bytes()) == (2, before)
    assert message in done.err


def test_a_checkpoint_that_fails_is_named_and_the_others_go_on(run, cli, monkeypatch):
    against = Comparison.against

    def failing(self, source):
        if source.kind == "full":
            raise NumericalError("the gradient is not finite")
        return against(self, source)

    monkeypatch.setattr(Comparison, "against", failing)
    done = cli("sensitivity", run, "--samples", 1)
    full, lora = read_results(run).checkpoints
    assert (done.status, full.status, full.sensitivity.holds) == (1, "ok", None)
    assert "full: With --samples 1, it could not be measured" in done.err
    assert len(lora.sensitivity.variations) == 1
