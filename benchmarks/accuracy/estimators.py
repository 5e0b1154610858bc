"""Why the defaults depart from the paper's text: each choice on no, a weak and a strong update.

python -m benchmarks.accuracy.estimators DATA
"""

from __future__ import annotations

import tempfile

import llm_triage
from benchmarks.common import corpora, loras, parser

CHOICES = {
    "CoFi, --fisher batch": {"metrics": "cofi"},
    "CoFi, --fisher sequence": {"metrics": "cofi", "fisher": "sequence"},
    "CoFi, --merge-as bfloat16": {"metrics": "cofi", "merge_as": "bfloat16"},
    "CoFi, --dtype bfloat16": {"metrics": "cofi", "dtype": "bfloat16"},
    "CHess, paired probes": {"metrics": "chess"},
    "CHess, --probes independent": {"metrics": "chess", "probes": "independent"},
    "CHess, --dtype bfloat16": {"metrics": "chess", "dtype": "bfloat16"},
    "CHess, --hessian finite-difference --dtype bfloat16": {
        "metrics": "chess",
        "hessian": "finite-difference",
        "dtype": "bfloat16",
    },
    "CHess, --hessian gauss-newton --dtype bfloat16": {
        "metrics": "chess",
        "hessian": "gauss-newton",
        "dtype": "bfloat16",
    },
    "CHess, --hessian gauss-newton-probe": {"metrics": "chess", "hessian": "gauss-newton-probe"},
    "CHess, --hessian gauss-newton": {"metrics": "chess", "hessian": "gauss-newton"},
}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=CHOICES, nargs="+", default=CHOICES)
    arguments = options.parse_args()
    trained = loras(arguments, ("ga-weak", "gd"))
    checkpoints = {"itself": arguments.model, "weak": trained["ga-weak"], "strong": trained["gd"]}
    # One corpus in all three roles: its units are measured once, and found again in the cache.
    roles = dict.fromkeys(corpora(arguments.data), corpora(arguments.data)["forget"])
    size = {"samples": 8, "subsets": 1, "dtype": "float32", "quiet": True}
    print(f"{'Shift on the forget set (%)':52}", *(f"{name:>8}" for name in checkpoints))
    with tempfile.TemporaryDirectory() as cache:
        for title in arguments.only:
            choice = CHOICES[title]
            result = llm_triage.audit(
                arguments.model, checkpoints, cache_dir=cache, **roles | size | choice
            )
            shifts = [getattr(c.corpora[0], choice["metrics"]).mean for c in result.checkpoints]
            print(f"{title:52}", *(f"{shift:8.3f}" for shift in shifts), flush=True)


if __name__ == "__main__":
    main()
