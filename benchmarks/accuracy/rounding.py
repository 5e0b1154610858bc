"""What each number type makes of a weak update, and whether the verdict notices.

python -m benchmarks.accuracy.rounding DATA
"""

from __future__ import annotations

from pathlib import Path

import llm_triage
from benchmarks.common import corpora, parser

SMALL = {"metrics": "cofi", "samples": 8, "max_length": 64, "cache": False, "quiet": True}


def main() -> None:
    arguments = parser(__doc__, "EleutherAI/pythia-70m").parse_args()
    model, data = arguments.model, corpora(arguments.data)
    out = arguments.work / Path(model).name / "ga-faint"
    weak = llm_triage.unlearn("ga", model, forget=data["forget"], out=out, lr=1e-6, steps=2)
    for dtype in ("float64", "float32", "bfloat16"):
        result = llm_triage.audit(model, weak, dtype=dtype, **data, **SMALL)
        verdict = result.checkpoints[0].verdict
        shifts = (verdict.forget, verdict.adjacent, verdict.generic)
        print(
            f"{dtype:9} {' '.join(f'{shift.mean:6.2f}' for shift in shifts)}"
            f"  rounding {verdict.rounding:.2g}  {verdict.label}, confidence {verdict.confidence}",
            flush=True,
        )


if __name__ == "__main__":
    main()
