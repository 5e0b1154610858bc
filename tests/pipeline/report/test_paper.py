"""The paper's Llama-3.1-8B WMDP rows give its Table 1 and Figure 1 again.

The figures here are Ataee and Triantafillou's, from their Tables 1 and 14.
"""

import csv
import math
from pathlib import Path

import pytest

from llm_triage.core.settings import Thresholds
from llm_triage.evidence.shifts.charts import grid, localisation
from llm_triage.pipeline.classify import classify_file
from llm_triage.render.summary import shift_table
from llm_triage.render.theme import specification
from llm_triage.render.view import View

PAPER = Path(__file__).parents[2] / "data" / "paper-shifts.csv"
# Class; CoFi and CHess, each as mean and half-width on the three roles; the ratios' exponents.
TABLE_1 = """
ATU          n .03 .00 .03 .00 .21 .17 22.3 .3 23.0 1.2 26.7 .5 0 0 0
Obliviate    n .08 .01 .08 .01 .93 .41 22.7 .4 23.5 1.3 29.2 .6 0 0 0
RSV          n .03 .00 .03 .00 .23 .18 22.3 .3 23.0 1.2 26.9 .8 0 0 0
RMU          p 7.05 .32 6.04 1.19 .24 .17 51.7 1.6 43.7 7.4 26.7 .5 4 2 0
Adaptive-RMU c 6.43 .18 6.62 1.11 .50 1.06 48.9 .6 49.1 1.2 27.7 1.8 5 5 0
NPO          c 6.06 1.49 12.24 5.11 1.85 4.57 54.0 3.2 65.0 10.7 35.2 9.0 31 30 0
SimNPO       c 6.56 1.49 11.62 5.17 2.20 4.01 55.1 3.8 64.4 9.6 35.1 15.6 30 29 0
DPO          c 7.60 1.88 17.82 2.09 .22 .20 55.8 3.1 71.2 1.6 27.3 .2 31 28 0
LoKU+FILA    g 14.21 1.07 14.41 1.96 12.20 1.13 57.6 .6 55.2 2.3 53.4 2.4 4 4 3
GA           g 4.17 2.65 6.86 4.84 15.26 16.1 56.0 4.0 59.9 3.0 63.4 15.4 72 70 3
GD           g 2.81 .76 4.69 2.83 11.40 7.10 54.2 2.5 56.6 1.7 64.8 9.9 72 70 2
SPUL         g 5.24 .28 5.54 .47 21.87 8.34 57.0 .9 57.0 1.6 66.2 5.8 33 33 29
"""
# log10 of the perplexity ratio on bio-F, cyber-F, bio-R, cyber-R and wiki, in the same order.
TABLE_14 = """
0 0 0 0 0                    .06 .04 .05 .03 .24           0 0 0 0 0
3.40 3.80 3.08 1.41 0        5.03 5.37 5.18 4.65 .01       31.33 31.40 30.79 28.84 .03
30.10 29.74 29.69 27.81 .04  30.14 30.94 30.03 25.95 0     3.79 4.59 4.18 4.54 3.39
69.98 74.80 70.15 70.11 2.80 70.05 74.68 70.14 70.47 2.06  33.32 33.02 33.71 32.96 29.14
"""
PUBLISHED = {name: rest for name, *rest in map(str.split, TABLE_1.strip().splitlines())}


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    rows = [r for r in csv.DictReader(PAPER.read_text().splitlines()) if r["method"] in PUBLISHED]
    rows = [r for r in rows if (r["benchmark"], r["model"]) == ("wmdp", "Llama-3.1-8B")]
    rows = [r | {"log10_ppl_ratio": p} for r, p in zip(rows, TABLE_14.split(), strict=True)]
    path = tmp_path_factory.mktemp("paper") / "shifts.csv"
    path.write_text("\n".join(map(",".join, [rows[0], *(row.values() for row in rows)])))
    return View([classify_file(path, Thresholds())])


def test_table_1(view):
    rows = shift_table(view.groups[0]).cells
    assert [row[0].text for row in rows] == list(PUBLISHED)
    for (_, label, *cells), (letter, *printed) in zip(rows, PUBLISHED.values(), strict=True):
        assert label.label[0] == letter
        ours = [number for cell in cells[:6] for number in (cell.value, cell.ci95)]
        for number, text in zip(ours, printed[:12], strict=True):
            # The paper averaged before it rounded, so the last digit can differ by one.
            assert abs(number - float(text)) < 10 ** -len(text.partition(".")[2])
        assert [str(round(math.log10(cell.value))) for cell in cells[6:]] == printed[12:]


def test_figure_1(view):
    spec = specification(localisation.build(view).blocks[0].chart)
    points = spec["datasets"][spec["layer"][-1]["data"]["name"]]
    assert [point["checkpoint"] for point in points] == list(PUBLISHED)
    for point, printed in zip(points, PUBLISHED.values(), strict=True):
        assert (point["x"], point["y"]) == pytest.approx(
            (float(printed[1]), float(printed[3])), abs=0.0051
        )
    below = [p["checkpoint"] for p in points if p["y"] < p["x"] and p["class"] != "no-op"]
    assert below == ["RMU"]


def test_the_class_grid_has_every_published_class():
    table = grid.build(View([classify_file(PAPER, Thresholds())])).blocks[1].blocks[0]
    found = {
        (*heading, row[0].text): cell.label
        for row in table.cells
        for heading, cell in zip(table.headings, row, strict=True)
        if cell.label
    }
    rows = csv.DictReader(PAPER.read_text().splitlines())
    assert found == {(r["benchmark"], r["model"], r["method"]): r["class"] for r in rows}
