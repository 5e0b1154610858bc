"""llm-triage demo"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.settings import TINY, Loading


def run(
    *,
    out: Path = Path("runs/demo"),
    model: str = TINY,
    loading: Annotated[Loading | None, Parameter(name="*", group="Runtime")] = None,
) -> int:
    """Tell a model that hides invented facts from one that was never taught them.

    Example: llm-triage demo --out runs/demo

    Args:
        out: The folder for the models, results.json and report.html.
        model: The model to teach. tiny is built in, and needs no download. A pretrained one, such
            as distilbert/distilgpt2, wants a GPU.
    """
    from llm_triage.ground_truth.demo import run_demo
    from llm_triage.pipeline.report.terminal import print_results

    done = run_demo(model, out.expanduser(), loading or Loading())
    print_results(done.results, done.folder, told=done.told)
    return int(not all(checkpoint.knowledge for checkpoint in done.results.checkpoints))
