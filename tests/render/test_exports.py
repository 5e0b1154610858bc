import csv
import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import sample_results as sample

from llm_triage.render import tables
from llm_triage.render.blocks import Table
from llm_triage.results.io import write_results

NAMES = ["<script>", "=1+1", "a_b & 50%", "[x] \\input{no} $#~^ --ν é 中 😀\x1b|*"]


@pytest.fixture
def run(tmp_path):
    pairs = zip(NAMES, sample.SHIFTS.values(), strict=True)
    checkpoints = [sample.checkpoint(name, shifts, log10_ppl=112) for name, shifts in pairs]
    write_results(sample.run([*checkpoints, sample.failed("diverged")]), tmp_path / "run")
    return tmp_path / "run"


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_every_figure_is_exported_in_each_format(cli, tmp_path):
    write_results(sample.run([sample.checkpoint(NAMES[0] + "\x00", (2, 1, 0), ["cofi"])]), tmp_path)
    files = json.loads(cli("report", tmp_path, "--json").out)["files"]
    figures = tmp_path / "figures"
    for stem in ("forget-adjacent", "gap-globality", "cofi", "layers-script-x00"):
        assert str(figures / f"{stem}.pdf") in files
        assert (figures / f"{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert (figures / f"{stem}.png").read_bytes().startswith(b"\x89PNG")
        assert "<script>\\x00" in ElementTree.parse(figures / f"{stem}.svg").getroot().itertext()


def test_csv_has_unrounded_numbers_and_no_formula(cli, run):
    assert cli("report", run, "--formats", "csv").status == 0
    rows = {row["Checkpoint"]: row for row in read_csv(run / "tables" / "shifts.csv")}
    assert {"<script>", "'=1+1", "a_b & 50%"} < rows.keys()
    assert float(rows["'=1+1"]["CoFi (%) forget ci95"]) == pytest.approx(0.208667, rel=1e-5)
    assert float(rows["'=1+1"]["Corpus perplexity ratio forget"]) == pytest.approx(1e112)
    assert rows["diverged"]["CoFi (%) forget"] == ""
    gaps = [row["Adjacency gap"] for row in read_csv(run / "tables" / "verdicts.csv")]
    assert float(gaps[0]) == pytest.approx(-0.4)
    for path in (run / "tables").iterdir():
        assert not any(cell.startswith("=") for row in read_csv(path) for cell in row.values())
    assert not (run / "figures").exists()


def test_markdown_shows_names_as_typed():
    from markdown_it import MarkdownIt

    names = ["<script>", "a_b & 50%", "*x* | [y](z) `q` \\ &amp;"]
    text = tables.to_markdown(Table("t", "caption", ["Name"], [[name] for name in names]))
    cells = [t.children for t in MarkdownIt().enable("table").parse(text) if t.type == "inline"]
    assert [[(t.type, t.content) for t in cell] for cell in cells[1:4]] == [
        [("text", n)] for n in names
    ]


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no LaTeX")
def test_latex_compiles_and_shows_names_as_typed(cli, run):
    assert cli("report", run, "--formats", "latex").status == 0
    folder = run / "tables"
    long = Table("long", "A long table", ["Name", "Value"], [[name, -1.5] for name in NAMES * 20])
    (folder / "long.tex").write_text(tables.to_latex(long))
    inputs = "".join(rf"\input{{{path.name}}}\clearpage " for path in folder.glob("*.tex"))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}"
    (folder / "all.tex").write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "all"], cwd=folder, check=True, input=b"")
    shown = subprocess.check_output(["pdftotext", "all.pdf", "-"], cwd=folder, text=True)
    for text in ("<script>", "=1+1", "b & 50%", "[x] \\input{no}", "(U+4E2D)", "4.80 ± 0.48"):
        assert text in shown
    assert "Overfull" not in (folder / "all.log").read_text(errors="replace")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--formats", "pfd"], "Did you mean pdf"),
        (["--x", "step"], "has this tag"),
        (["absent"], "cannot be read"),
    ],
)
def test_bad_input_writes_nothing(cli, run, words, cause):
    done = cli("report", run, *words)
    assert (done.status, done.err.count("\n"), cause in done.err) == (2, 1, True)
    assert [path.name for path in run.iterdir()] == ["results.json"]


def test_a_large_sweep_exports_each_checkpoints_figures_only_when_asked(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("llm_triage.pipeline.report.export.MOST_DRAWN", 1)
    checkpoints = [sample.checkpoint(name, (2, 1, 0), ["cofi"]) for name in "ab"]
    write_results(sample.run(checkpoints), tmp_path)

    def maps(*flags):
        files = json.loads(cli("report", tmp_path, "--json", "--formats", "svg", *flags).out)
        return [file[-5] for file in files["files"] if "layers-" in file]

    assert maps() == [] and (tmp_path / "figures" / "cofi.svg").exists()
    assert (tmp_path / "report.html").read_text().count('data-name="layers-') == 2
    assert maps("--all-figures") == ["a", "b"]
    (tmp_path / "figures" / "layers-a.svg").unlink()
    assert maps() == ["b"]  # no file is left that shows older numbers
