"""A whole audit, and --quick, beside the plain loop. Loading is timed on both sides.

python -m benchmarks.speed.audit DATA audit    4 checkpoints, all three metrics
python -m benchmarks.speed.audit DATA quick    the class of one clear case
"""

from __future__ import annotations

from pathlib import Path
from statistics import fmean
from typing import Any

import llm_triage
from benchmarks.common import corpora, loras, parser, timed
from benchmarks.speed.plain_loop import PlainLoop, shift
from llm_triage.core.settings import ROLES, Protocol, Runtime
from llm_triage.evidence.shifts.units import perplexity_windows
from llm_triage.session.request import Request
from llm_triage.session.session import open_session

METRICS = ("cofi", "chess", "log10_ppl_ratio")
Numbers = dict[tuple[str, str, str], list[float]]  # by checkpoint, role and metric


def plain_audit(
    model: str, checkpoints: dict[str, Path], data: Path, options: dict[str, Any]
) -> Numbers:
    """Each model is loaded once and stays in memory, and the base is measured once."""
    session = open_session(
        Request(
            model,
            checkpoints,
            corpora(data),
            protocol=Protocol(**options),
            runtime=Runtime(cache=False),
        )
    )
    base, others = (
        PlainLoop(model),
        {name: PlainLoop(model, path) for name, path in checkpoints.items()},
    )
    found: Numbers = {}
    for corpus, drawn in zip(session.corpora, session.draws, strict=True):
        for number, samples in enumerate(drawn.subsets):
            seed, windows = f"0 {corpus.fingerprint} {number}", perplexity_windows(session, samples)
            cofi, chess, ppl = (
                base.cofi(samples),
                base.chess(samples, seed),
                base.log10_ppl(windows),
            )
            for name, loop in others.items():
                values = (
                    shift(cofi, loop.cofi(samples)),
                    shift(chess, loop.chess(samples, seed)),
                    loop.log10_ppl(windows) - ppl,
                )
                for metric, value in zip(METRICS, values, strict=True):
                    found.setdefault((name, corpus.role, metric), []).append(value)
    return found


def main() -> None:
    options = parser(__doc__)
    options.add_argument("race", choices=["audit", "quick"])
    options.add_argument("--samples", type=int, default=8, help="8 fill one CHess group")
    options.add_argument("--max-length", type=int, default=Protocol().max_length)
    arguments = options.parse_args()
    checkpoints, quick = loras(arguments), arguments.race == "quick"
    if quick:
        checkpoints = {"ga-weak": checkpoints["ga-weak"]}
    size = {"samples": arguments.samples, "max_length": arguments.max_length}
    protocol = size | {"subsets": 3 if quick else 1, "dtype": "float32"}

    def audit(**settings: Any) -> llm_triage.Result:
        data = corpora(arguments.data)
        return llm_triage.audit(
            arguments.model, checkpoints, cache=False, quiet=True, **data, **settings
        )

    audit(samples=1, subsets=1, max_length=8, metrics="ppl")  # warm up
    ours = timed(lambda: audit(**size, quick=True) if quick else audit(**protocol))
    plain = timed(lambda: plain_audit(arguments.model, checkpoints, arguments.data, protocol))
    print(f"{len(checkpoints)} checkpoint(s), {protocol}")
    for name, timing in (("plain loop", plain), ("--quick" if quick else "ours", ours)):
        speed, memory = plain.seconds / timing.seconds, timing.extra_bytes / 1e9
        print(f"  {name:10} {timing.seconds:6.1f} s {speed:5.1f}x {memory:5.2f} GB")
    for checkpoint in ours.value.checkpoints:
        means = {role: fmean(plain.value[checkpoint.name, role, "cofi"]) for role in ROLES}
        verdict, subsets = checkpoint.verdict, len(checkpoint.corpora[0].cofi.subsets)
        print(
            f"  {checkpoint.name}: plain {llm_triage.classify(**means).label}, "
            f"ours {verdict.label} (confidence {verdict.confidence}, {subsets} subsets)"
        )
    for metric in () if quick else METRICS:
        pairs = [
            (getattr(corpus, metric).mean, plain.value[c.name, corpus.role, metric][0])
            for c in ours.value.checkpoints
            for corpus in c.corpora
        ]
        print(
            f"  {metric}: largest difference {max(abs(a - b) for a, b in pairs):.1e}, "
            f"relative {max(abs(a / b - 1) for a, b in pairs):.1e}"
        )


if __name__ == "__main__":
    main()
