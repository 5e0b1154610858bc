import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import sample_results

from llm_triage.core.settings import Thresholds
from llm_triage.pipeline.classify import classify_file
from llm_triage.results.io import read_results, write_results

PAPER = Path(__file__).parents[1] / "data" / "paper-shifts.csv"
RMU = """method,corpus,role,cofi,cofi_ci95
RMU,bio-F,forget,5.98,0.11
RMU,cyber-F,forget,8.12,0.63
RMU,bio-R,adjacent,6.03,0.5
RMU,cyber-R,adjacent,6.06,2.3
RMU,wiki,generic,0.24,0.17
"""


@pytest.fixture
def table(tmp_path):
    def write(text, name="shifts.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return write


def test_all_280_published_classes_without_reading_the_class_column(cli, table):
    rows = list(csv.DictReader(PAPER.read_text().splitlines()))
    published = {(r["benchmark"], r["model"], r["method"]): r["class"] for r in rows}
    lines = [rows[0].keys(), *((row | {"class": "no-op"}).values() for row in rows)]
    done = cli("classify", table("\n".join(map(",".join, lines))), "--json")
    found = {
        (c["tags"]["benchmark"], c["tags"]["model"], c["name"]): c["verdict"]["label"]
        for c in json.loads(done.out)["checkpoints"]
    }
    assert len(published) == 280
    assert found == published


def test_topics_pair_up(table):
    (rmu,) = classify_file(table(RMU), Thresholds()).checkpoints
    assert [(t.name, t.label, round(t.adjacency_gap, 2)) for t in rmu.verdict.topics] == [
        ("bio", "collateral-dominant", -0.05),
        ("cyber", "partially-localized", 2.06),
    ]
    assert "topics-disagree" in [notice.code for notice in rmu.warnings]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RMU.replace(",", ";").replace(".", ","), "utf-8-sig"),
        (RMU.replace(",", "\t"), "utf-16"),
        ("Our shifts\n\n" + RMU.replace("\n", "\r\n\r\n"), "utf-8"),
        (RMU.replace("cofi,cofi_ci95", " CoFi (%) ,CoFi CI").replace("forget", "Forget"), "utf-8"),
        (RMU.replace("5.98,0.11", "5.98% ± 0.11,"), "cp1252"),
        (json.dumps(list(csv.DictReader(RMU.splitlines()))), "utf-8"),
    ],
    ids=["decimal-commas", "utf-16", "title", "headings", "plus-minus", "json"],
)
def test_a_table_reads_the_same_however_it_was_saved(table, text, encoding):
    expected = classify_file(table(RMU), Thresholds()).checkpoints
    saved = table(text, "saved.json" if text[0] == "[" else "saved.csv", encoding)
    assert classify_file(saved, Thresholds()).checkpoints == expected


def test_an_accent_is_the_same_however_it_is_encoded(table):
    text = RMU.replace("RMU", "Rémy").replace("é", "e\u0301", 1).replace("5.98", "５．９８")
    (only,) = classify_file(table(text), Thresholds()).checkpoints
    assert (only.name, only.corpora[0].cofi.mean) == ("Rémy", 5.98)


def test_role_and_cofi_are_enough(table):
    path = table("role,cofi,log10_ppl_ratio\nforget,9,112\nadjacent,2,-0.1\ngeneric,0.1,\n")
    (only,) = classify_file(path, Thresholds()).checkpoints
    assert (only.name, only.verdict.label) == ("shifts", "partially-localized")
    assert only.verdict.confidence is None
    ratios = [c.log10_ppl_ratio and c.log10_ppl_ratio.mean for c in only.corpora]
    assert ratios == [112, -0.1, None]


def test_a_column_for_each_role(table):
    path = table("method,lr,forget,adjacent,generic\nga,1e-5,1,1,1\nga,1e-4,5,5,5\n")
    found = [(c.tags["lr"], c.verdict.label) for c in classify_file(path, Thresholds()).checkpoints]
    assert found == [(1e-5, "no-op"), (1e-4, "globally-destructive")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        (RMU.replace("cofi,", "fisher,"), "lacks a column"),
        (RMU.replace("5.98", "high"), "row 1, high: cofi is not a number"),
        (RMU.replace("5.98", "nan"), "not a number"),
        (RMU.replace("5.98", "-5.98"), "negative"),
        (RMU.replace("5.98", '"5,980"'), "decimals or thousands"),
        (RMU.replace("8.12", ""), "row 2: a CoFi shift is missing"),
        (RMU.replace("generic", "retain"), "the role is not"),
        (RMU.replace("RMU,wiki", ",wiki"), "names no checkpoint"),
        (RMU.replace("RMU,wiki", "rmu,wiki"), "has no generic row"),
        (RMU + "RMU,wiki,generic,9,1\n", "repeats an earlier row"),
    ],
)
def test_a_bad_table_gets_one_line(cli, table, tmp_path, text, cause):
    done = cli("classify", table(text), "--out", tmp_path / "out")
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert cause in done.err
    assert not (tmp_path / "out").exists()


def test_what_may_be_a_slip_is_warned_of(cli, table):
    other = "".join(RMU.replace("RMU", "GA").splitlines(keepends=True)[2:])
    assert "GA: It lacks corpora" in cli("classify", table(RMU + other)).err
    assert "[cofi_c195]" in cli("classify", table(RMU.replace("ci95", "c195"))).err
    assert "read as percent" in cli("classify", table("forget,adjacent,generic\n.06,.05,.002")).err


def test_a_run_is_classed_again_and_keeps_its_other_thresholds(cli, tmp_path):
    run = sample_results.run(globality_threshold=0.5)
    run.thresholds = Thresholds(globality_threshold=0.5)
    run.checkpoints.append(sample_results.failed("diverged"))
    write_results(run, tmp_path / "a")
    for _ in range(2):
        done = cli("classify", tmp_path / "a", "--no-op-threshold", 50, "--out", tmp_path / "b")
        assert done.status == 0
    again = read_results(tmp_path / "b")
    assert [c.verdict and c.verdict.label for c in again.checkpoints] == ["no-op"] * 4 + [None]
    assert again.thresholds == Thresholds(no_op_threshold=50, globality_threshold=0.5)
    assert again.protocol.no_op_threshold == 50
    assert run.checkpoints[2].warnings
    assert [warning.code for warning in again.checkpoints[2].warnings] == ["no-op-but-changed"]
    assert "is no-op" in (tmp_path / "b" / "report.html").read_text(encoding="utf-8")


def test_an_audit_is_never_overwritten(cli, table, tmp_path):
    write_results(run := sample_results.run(), tmp_path / "a")
    for source in (table(RMU), tmp_path / "a"):
        done = cli("classify", source, "--no-op-threshold", 50, "--out", tmp_path / "a")
        assert (done.status, "would be lost" in done.err) == (2, True)
    assert read_results(tmp_path / "a") == run


def test_classify_and_report_do_not_import_torch(table, tmp_path):
    script = (
        "import sys; from llm_triage.cli import main\n"
        "assert main(['classify', sys.argv[1], '--out', 'a']) == 0\n"
        "assert main(['report', 'a', '--share', '--formats', 'csv']) == 0\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, table(RMU)], cwd=tmp_path, check=True)
