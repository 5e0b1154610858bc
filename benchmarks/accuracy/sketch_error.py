"""The error of --sketch 16 over many draws of its rows.

    python -m benchmarks.accuracy.sketch_error DATA

Every row's share of a shift is measured once, so that each draw is only a weighted sum.
The same command resumes.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

import llm_triage
from benchmarks.common import DEVICE, corpora, loras, parser
from llm_triage.core.settings import Loading, Protocol
from llm_triage.curvature import shift, sketch
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.memory import BUDGETS
from llm_triage.curvature.packed import Packed
from llm_triage.data.data import open_corpora
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.data.sampling import draw
from llm_triage.models.placement import Placement
from llm_triage.models.sources import Source, load_tokenizer, open_base, open_checkpoint
from llm_triage.models.targets import find_targets

ONE_IN = 16


def updates(arguments: argparse.Namespace) -> dict[str, Path]:
    """Four LoRAs, and RMU, which changes three matrices."""
    files = corpora(arguments.data)
    out = arguments.work / Path(arguments.model).name / "rmu"
    options = {"forget": files["forget"], "retain": files["adjacent"], "lr": 1e-3, "steps": 8}
    rmu = llm_triage.unlearn("rmu", arguments.model, out=out, layer=3, **options)
    return loras(arguments) | {"rmu": rmu}


def by_row(base: Source, others: dict[str, Source], samples: list[Sample]) -> dict[str, Tensor]:
    """[rows] each: the pilot's norms, the part of ‖v‖² that is estimated, and each change."""
    matrices = find_targets(base.shape)
    placement, protocol = Placement(matrices, [DEVICE], torch.float32, "float32"), Protocol()
    found, before = {}, []
    for name, source in {"base": base, **others}.items():
        with placement.open(source.read()) as placed:
            engine = Packed(placed, BUDGETS[DEVICE.type][0], sums_passes=True)
            q = dict(fisher(engine, samples, dict.fromkeys(matrices), protocol).drain())
            levels = [shift.level(q.pop(matrix)).float().cpu() for matrix in matrices]
            if name == "base":
                found["pilot"] = sketch._pilot_norms(engine, samples, protocol)
        log_floor = torch.tensor(shift.LAMBDA).log()
        if name == "base":
            before, rows = levels, [(u * (u + 2 * log_floor)).sum(1) for u in levels]
            found["floor"] = sum(m.size for m in matrices) * log_floor.double() ** 2
        else:
            rows = [(u - old).square().sum(1) for u, old in zip(levels, before, strict=True)]
        found[name] = torch.cat(rows).double()
    return found


def exact(unit: dict[str, Tensor], name: str) -> Tensor:
    return (unit[name].sum() / (unit["floor"] + unit["base"].sum())).sqrt()


def sketched(unit: dict[str, Tensor], names: list[str], seed: str) -> Tensor:
    """[updates]: each one's shift on one draw of the rows."""
    chances = sketch.row_chances(unit["pilot"], ONE_IN)
    weights = sketch.systematic_draw(chances, seed) / chances
    changes = torch.stack([unit[name] @ weights for name in names])
    return (changes / (unit["floor"] + unit["base"] @ weights)).sqrt()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--samples", type=int, default=8)
    options.add_argument("--draws", type=int, default=100)
    arguments, loading = options.parse_args(), Loading()
    base, folder = open_base(arguments.model, loading), arguments.work / Path(arguments.model).name
    others = {n: open_checkpoint(str(at), base, loading) for n, at in updates(arguments).items()}
    protocol = Protocol(samples=arguments.samples)
    tokenizer = load_tokenizer(base, None, loading)
    files = corpora(arguments.data)
    news = arguments.data / "muse_news" / "privleak" / "retain.jsonl"
    names, errors = list(others), []
    for text, path in {"tofu": files["forget"], "wiki": files["generic"], "news": news}.items():
        encoder = Encoder(tokenizer, protocol, 64 if text == "news" else protocol.max_length)
        (corpus,), units = open_corpora(path, "forget", protocol, loading), []
        for at, samples in enumerate(draw(corpus, encoder, protocol).subsets):
            file = folder / f"{text} {arguments.samples} {at}.safetensors"
            if not file.exists():
                save_file(by_row(base, others, samples), file)
            units.append(load_file(file))
        full = torch.stack([sum(exact(unit, name) for unit in units) for name in names])
        for seed in range(arguments.draws):
            found = sum(sketched(unit, names, f"{seed} {at}") for at, unit in enumerate(units))
            errors.append(100 * (found / full - 1).abs())
    print("| Update | Median error (%) | 95th percentile | Largest | Draws over 3% |")
    table = torch.stack(errors)  # [texts · draws, updates]
    for name, own in [*zip(names, table.T, strict=True), ("all", table.flatten())]:
        cells = [f"{x:.1f}" for x in (own.median(), own.quantile(0.95), own.max())]
        print("|", " | ".join([name, *cells, f"{(own > 3).sum()} of {len(own)}"]), "|")


if __name__ == "__main__":
    main()
