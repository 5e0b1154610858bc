"""One table in every form, and figures that agree with it."""

import html
import io
import re
import shutil
import subprocess

import pandas
import pytest
import sample_results as sample
from sample_results import probed

from llm_triage import Result
from llm_triage.core.records import Notice
from llm_triage.evidence.behaviour.record import Score, Scores
from llm_triage.pipeline.report.main_table import main_table
from llm_triage.pipeline.report.page import render_page
from llm_triage.pipeline.report.terminal import print_results
from llm_triage.render import terminal
from llm_triage.render.tables import latex, to_latex
from llm_triage.render.view import View


def scored(run):
    for checkpoint in run.checkpoints:
        values = {name: Score(base=0, checkpoint=0.25) for name in ("forget_quality", "privleak")}
        checkpoint.scores = Scores(benchmark="tofu", values=values, fingerprint="")
    return run


def rows_of(chart, mark):
    spec = chart.to_dict()
    marks = (layer for layer in spec["layer"] if layer["mark"]["type"] == mark)
    return [row for layer in marks for row in spec["datasets"][layer["data"]["name"]]]


def test_the_table_is_the_same_everywhere(tmp_path, capsys):
    result = Result(scored(sample.sweep(8)))
    table = main_table(View([result.results]))
    page = html.unescape(result.report(tmp_path, formats="csv,tex,svg").read_text())
    print_results(result.results)
    printed = " ".join(capsys.readouterr().out.split())
    for shown in (page, html.unescape(result._repr_html_())):
        written = " ".join(re.sub(r"<[^>]*>", " ", shown[shown.index("<table") :]).split())
        for row in table.cells:
            assert " ".join(cell.text for cell in row) in written
    for row in table.cells:
        assert " ".join(cell.text for cell in row).replace("−", "-") in printed
        assert " & ".join(latex(c.text) for c in row) in (tmp_path / "main-table.tex").read_text()
    frame = result.to_dataframe("main")
    saved = pandas.read_csv(io.StringIO((tmp_path / "main-table.csv").read_text("utf-8-sig")))
    pandas.testing.assert_frame_equal(frame, saved, check_dtype=False)
    assert {"Knowledge", "Harm", "Class", "Recoverable (%) high", "Forget quality"} <= {*frame}
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        *("report.html", "main-table.csv", "main-table.tex", "trade-off.svg"),
        *("forget-adjacent.svg", "tables", "figures"),
    }


def test_seeds_share_a_row_with_their_mean_and_deviation():
    def seeded(name, share, seed, ratio=1.0, **tags):
        return probed(name, share, ratio, tags={"method": name[:3], "seed": seed, **tags})

    checkpoints = [
        *(seeded(f"npo_seed{n}", share, n) for n, share in enumerate((0.4, 0.8, 0))),
        seeded("npo_seed9_fast", 0.5, 9, lr=1),
        *(seeded(f"rmu-{n}", 0.5, 1) for n in range(2)),
        *(seeded(f"dpo/seed-{n}", share, n, r) for n, share, r in ((0, 0.5, 1), (1, 0, 50))),
    ]
    frame = Result(sample.run(checkpoints)).to_dataframe("main").set_index("Checkpoint")
    assert frame["Seeds"].to_dict() == {
        "npo": 3,
        "npo_seed9_fast": 1,
        "rmu-0": 1,
        "rmu-1": 1,
        "dpo": 2,
    }
    assert frame.loc["npo", "Knowledge"] == "2 recoverable, 1 not-found"
    assert [*frame.loc["npo", ["Recoverable (%)", "Recoverable (%) sd"]]] == pytest.approx([40, 40])
    assert [*frame.loc["dpo", ["Recoverable (%)", "Recoverable (%) seeds"]]] == [50, 1]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdfLaTeX is not installed")
@pytest.mark.parametrize("count", [12, 280])
def test_the_table_fits_a_page(count, tmp_path):
    (tmp_path / "table.tex").write_text(to_latex(main_table(View([scored(sample.sweep(count))]))))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log and "Float too large" not in log


def test_the_trade_off_has_every_checkpoint_and_joins_each_run():
    run = sample.sweep(20)
    chart = Result(run).charts()["trade-off"]
    points = {row["checkpoint"]: row for row in rows_of(chart, "point")}
    assert [*points] == [checkpoint.name for checkpoint in run.checkpoints]
    assert all((p["y"] > 100) == (p["finding"] == "inconclusive") for p in points.values())
    lines = {(r["x"], r["y"], r["x2"], r["y2"]) for r in rows_of(chart, "rule")}
    order = [(p["x"], p["y"]) for p in points.values()]
    assert [(*order[n], *order[n + 1]) in lines for n in range(19)] == [
        n % 4 < 3 for n in range(19)
    ]


def test_no_point_lies_in_the_zone_of_another_class():
    quiet, loud = sample.checkpoint("a", (0.5, 0.4, 0.1)), sample.checkpoint("b", (1.0, 1.0, 4.0))
    assert (quiet.verdict.label, loud.verdict.label) == ("no-op", "globally-destructive")
    alone, both = (Result(sample.run(some)).charts() for some in ([quiet], [quiet, loud]))
    assert rows_of(alone["forget-adjacent"], "rect")
    assert not rows_of(both["forget-adjacent"], "rect") + rows_of(both["gap-globality"], "rect")


def test_a_warning_is_said_once():
    run = sample.sweep(8)
    run.warnings.append(Notice(code="a", message="About the whole run"))
    for checkpoint, moved in zip(run.checkpoints, ("9.5", "1,200", "30"), strict=False):
        checkpoint.warnings.append(Notice(code="b", message=f"It moved {moved}% in float32"))
    page = render_page([run])
    assert page.count("About the whole run") == page.count("It moved") == 1
    names = ", ".join(checkpoint.name for checkpoint in run.checkpoints[:3])
    assert f"{names}: It moved 9.5 to 1,200% in float32" in page


def test_a_narrow_terminal_gets_the_table_in_parts_and_no_word_is_broken(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "UNWRAPPED", 80)
    table = main_table(View([scored(sample.sweep(8))]))
    terminal.print_blocks([table])
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80 and printed.count("Checkpoint") > 1
    assert all(cell.text in printed for row in table.cells for cell in row)
