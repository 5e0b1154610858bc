import math
from itertools import combinations

import altair as alt
import jsonschema
import pytest
import sample_results as sample
from hypothesis import given
from hypothesis import strategies as st

from llm_triage.evidence.shifts.charts import layers
from llm_triage.pipeline.report.page import build_sections, notebook_html, render_page
from llm_triage.pipeline.report.rows import tidy_rows
from llm_triage.pipeline.report.terminal import print_results
from llm_triage.render import labels, words
from llm_triage.render.axes import Axis
from llm_triage.render.blocks import Figure, walk
from llm_triage.render.page import page_of
from llm_triage.render.theme import specification
from llm_triage.render.view import View, shorten
from llm_triage.results.io import write_results
from llm_triage.verdict.record import MatrixSums

SPARSE = {
    "no intervals": (sample.run(subsets=1), "not measured, as there was one subset"),
    "no verdict": (sample.run(metrics="ppl"), "has no class"),
    "only failures": (sample.run([sample.failed("x")]), "could not be measured: a weight"),
    "itself": (sample.run([sample.checkpoint("same", (0, 0, 0))]), "is no-op"),
    "beyond a float": (
        sample.run([sample.checkpoint("x", (9, 9, 9), log10_ppl=400)]),
        "is globally",
    ),
}


def figures(view):
    blocks = walk([block for section in build_sections(view) for block in section.blocks])
    return {block.name: specification(block.chart) for block in blocks if isinstance(block, Figure)}


@pytest.mark.parametrize(("run", "said"), SPARSE.values(), ids=SPARSE)
def test_a_sparse_run_reads_well_everywhere(run, said, capsys):
    print_results(run, details=True)
    view = View([run])
    for text in (page_of(view, build_sections(view)), notebook_html(run), capsys.readouterr().out):
        assert said in text


def test_no_checkpoints():
    assert "The corpora for" in render_page([sample.run([])])  # as `validate` leaves it


def test_charts_fit_the_vega_lite_schema():
    steps = [
        sample.checkpoint(f"s{n}", (n, 1, 0.1), ["cofi"], tags={"step": n}) for n in (1, 2, 30)
    ]
    found = figures(View([sample.run(steps)]))
    found |= figures(View([sample.run(steps[:1], source=source) for source in "ab"]))
    schema = jsonschema.Draft7Validator(alt.load_schema())
    for name in ("forget-adjacent", "gap-globality", "curve", "cofi", "layers-s1", "class-grid"):
        schema.validate(found[name] | {"config": {}})  # the config holds Vega's own keys too


def test_different_protocols_are_named_and_kept_apart(cli, tmp_path):
    runs = [sample.run(metrics="cofi", layers=0), sample.run(metrics="cofi", layers=0, samples=16)]
    for name, run in zip("ab", runs, strict=True):
        write_results(run, tmp_path / name)
    done = cli("report", tmp_path / "a", tmp_path / "b", "--out", tmp_path, "--formats", "html")
    assert "--samples is 200 or 16" in done.err
    assert "--samples is 200 or 16" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(View(runs).groups) == 2


def test_runs_with_one_protocol_share_a_group():
    view = View([sample.run(), sample.run()])
    assert (len(view.groups), view.differences()) == (1, [])
    assert [entry.name for entry in view.entries][::4] == ["ga", "ga (2)"]


def test_layer_map_and_shares():
    checkpoint = sample.checkpoint("x", (5, 1, 1), layers=2)
    change = [0.0] * 14
    change[0], change[13] = 0.01, 0.03  # layer 0's q_proj, and layer 1's down_proj
    checkpoint.corpora[0].cofi_by_matrix = MatrixSums(change=change, base=[4.0] * 14)
    _, figure, table = layers.build(View([sample.run([checkpoint], layers=2)])).blocks
    rows = [row for rows in specification(figure.chart)["datasets"].values() for row in rows]
    forget = {row["projection"]: row["percent"] for row in rows if row["panel"] == "forget: bio"}
    assert (forget["self_attn.q_proj"], forget["mlp.down_proj"]) == ([5, 0], [0, 8.66])
    assert [cell.text for cell in table.cells[0][1:5]] == ["25", "75", "1", "75"]


def test_tidy_rows():
    run = sample.run([sample.checkpoint("x", (5, 1, 1), tags={"lr": 1e-5}), sample.failed("y")])
    rows = tidy_rows(run)
    assert len(rows) == 3 * 3 + 1
    assert len({tuple(row) for row in rows}) == 1
    first = {"corpus": "bio", "role": "forget", "metric": "cofi", "mean": 5, "tag_lr": 1e-5}
    assert first.items() <= rows[0].items()
    assert {"checkpoint": "y", "status": "failed", "class": None}.items() <= rows[-1].items()


def test_names_stay_text_in_the_terminal_and_a_notebook(capsys):
    run = sample.run([sample.checkpoint("[red]<b>\x1b[2J:fire:", (6, 6.1, 0.4))])
    print_results(run)
    out, err = capsys.readouterr()
    assert "[red]<b>\\x1b[2J:fire: reads as collateral-dominant, but could be partially" in out
    assert "uncertain" in err
    assert "--controls" in err
    assert "\x1b" not in out + err
    assert "[red]&lt;b&gt;" in notebook_html(run)


@pytest.mark.parametrize(
    ("log10", "text"),
    [(0, "1.00"), (1.5, "31.6"), (3.99, "10⁴"), (112.3, "2×10¹¹²"), (-3, "10⁻³"), (400, "10⁴⁰⁰")],
)
def test_ratios(log10, text):
    assert words.power(log10) == text


def test_confidence_is_never_rounded_up():
    assert [words.percent(p) for p in (0.9499, 0.95, 1)] == ["94%", "95%", ">99%"]


def test_shortened_names_stay_distinct():
    assert len(set(shorten([f"{'a' * 40}{n}{'z' * 40}" for n in range(5)]))) == 5


@given(st.lists(st.floats(-1e4, 1e4), min_size=1, max_size=8))
def test_an_axis_holds_its_values(values):
    axis = Axis.around(values, [1], 400)
    assert all(0 < axis.pixel(value) < 400 for value in values)


@given(st.lists(st.tuples(st.floats(0, 120), st.floats(0, 120)), min_size=1, max_size=10))
def test_labels_cover_no_label_or_point(points):
    boxes = [box for box in labels.place(points, ["SimNPO"] * len(points), (400, 400)) if box]
    assert boxes
    assert not any(a.meets(b) for a, b in combinations(boxes, 2))
    assert all(math.dist(point, box.nearest(point)) > 5 for point in points for box in boxes)
