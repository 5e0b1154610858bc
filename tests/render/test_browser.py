"""The page in headless Chromium, with the network off."""

from itertools import combinations
from pathlib import Path

import pytest
import sample_results as sample

from llm_triage.core.settings import Thresholds
from llm_triage.pipeline.classify import classify_file
from llm_triage.pipeline.report.page import render_page

NAMES = [
    "</script><script>window.ran=1</script>",
    "<img src=x onerror=window.ran=1>",
    "=1+1",
    "a_b & 50% \\\"'",
]
UNDRAWN = ".chart:not([data-state=drawn], .fold:not([open]) *)"
# The corners of each text that is not slanted or hidden, with those of its chart first.
BOXES = """charts => charts.filter(svg => svg.checkVisibility())
  .map(svg => [svg, ...svg.querySelectorAll('text')]
  .filter(e => e.textContent && e.getAttribute('opacity') != '0'
    && !/rotate\\((315|-45)/.test(e.getAttribute('transform')))
  .map(e => { const r = e.getBoundingClientRect();
    return [r.left, r.top + r.height / 6, r.right, r.bottom - r.height / 6, e.textContent]; }))"""


@pytest.fixture
def show(browser, tmp_path):
    """Open a page and wait for its charts. Any request, warning or error fails the test."""
    page, faults, path = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda r: r.url == path.as_uri() or faults.append(r.url))

    def open_page(runs, width=1200, unfold=True, **options):
        path.write_text(render_page(runs, **options), encoding="utf-8")
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path.as_uri())
        for link in page.locator("nav a").all() if unfold else []:
            link.dispatch_event("click")
        page.wait_for_function(f"!document.querySelector('{UNDRAWN}')")
        return page

    yield open_page
    page.close()
    assert faults == []


def assert_legible(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    charts = page.eval_on_selector_all(".chart svg", BOXES)
    assert charts
    for frame, *texts in charts:
        for left, _, right, _, text in texts:
            assert frame[0] <= left <= right <= frame[2], text
        for a, b in combinations(texts, 2):
            assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1], (a[4], b[4])


def test_charts_tooltips_and_sorting_work_and_names_stay_text(show):
    pairs = zip(NAMES, sample.SHIFTS.values(), strict=True)
    checkpoints = [sample.checkpoint(name, shifts, log10_ppl=112) for name, shifts in pairs]
    for checkpoint in checkpoints:
        checkpoint.corpora[0].name = NAMES[3]
    page = show([sample.run([sample.failed("diverged"), *checkpoints])])
    drawn = page.eval_on_selector_all(
        ".chart", "all => all.map(c => c.querySelectorAll('.role-mark path').length)"
    )
    assert len(drawn) >= 2 + 3 + 4
    assert min(drawn) >= 4
    assert page.locator(".card strong").all_inner_texts() == ["diverged", *NAMES]

    page.locator("[data-name=forget-adjacent] .mark-symbol.role-mark path").nth(1).hover()
    tooltip = page.locator("#vg-tooltip-element.visible").inner_text()
    assert NAMES[1] in tooltip
    assert "2.10 ± 0.21%" in tooltip

    table = page.locator("#shifts table")
    for order in ([3, 1, 0, 2], [2, 0, 1, 3]):
        table.get_by_role("button", name="forget").first.click()
        assert table.locator("td:first-child").all_inner_texts() == [
            *(NAMES[i] for i in order),
            "diverged",
        ]
    assert "10¹¹²" in table.inner_text()
    assert page.evaluate("window.ran") is None
    assert_legible(page)


def test_the_papers_figure_1_names_all_twelve_methods_on_a_phone(show):
    results = classify_file(Path(__file__).parents[1] / "data" / "paper-shifts.csv", Thresholds())
    results.checkpoints = [c for c in results.checkpoints[:20] if "RNA" not in c.name]
    page = show([results], width=390)
    for name in ("forget-adjacent", "gap-globality"):
        written = page.locator(f"[data-name={name}] .role-mark text").all_text_contents()
        assert len({c.name for c in results.checkpoints} & set(written)) == 12
    assert_legible(page)


def test_joined_sweeps_draw_curves_and_the_class_grid(show):
    key = 'a "tag" \\'
    sweep = [
        sample.checkpoint(
            f"{m}-{lr}", (lr * 1e5, lr * k, 0.1), ["cofi"], tags={key: m, "lr": lr}, layers=0
        )
        for m, k in (("ga", 2e5), (NAMES[3], 3e4))
        for lr in (1e-6, 1e-5, 1e-4)
    ]
    page = show([sample.run(sweep, layers=0, source=s) for s in ("a", "b")], color=key, x="lr")
    assert page.locator("[data-name=curve-forget-a] .mark-line path").count() == 2
    assert page.locator("[data-name=class-grid] .mark-rect.role-mark path").count() == 12
    assert_legible(page)


def test_long_names_fit_a_phone(show):
    stem = "open-unlearning/unlearn_tofu_Llama-3.2-1B-Instruct_forget10_"
    checkpoints = [
        sample.checkpoint(f"{stem}{n}_lr1e-05_beta0.5", s) for n, s in sample.SHIFTS.items()
    ]
    for checkpoint in checkpoints:
        checkpoint.corpora[0].name = "customer_records_to_be_deleted_2025_q3"
        checkpoint.corpora[2].name = "generic"
    page = show([sample.run(checkpoints, source=stem)], width=360)
    assert page.locator(".card strong").first.inner_text() == checkpoints[0].name
    assert_legible(page)


@pytest.mark.parametrize("count", [1, 20, 280])
def test_the_page_answers_first_and_is_legible_on_a_phone_and_in_print(show, count):
    page = show([sample.sweep(count)], unfold=False)
    for first in ("#answer .chip", "[data-name=trade-off] svg"):
        box = page.locator(first).first.bounding_box()
        assert box["y"] + box["height"] < 900
    assert not page.locator("#shifts table").is_visible()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.wait_for_function(f"!document.querySelector('{UNDRAWN}')")
    assert page.locator("#shifts table").is_visible()
    for media, width in (("screen", 360), ("print", 718)):  # A4, less its margins
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 900})
        assert_legible(page)
