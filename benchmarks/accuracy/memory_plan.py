"""The planned peak of memory against the one traced on the meta device, in GB.

python -m benchmarks.accuracy.memory_plan [MODEL...] [--blocks N]
"""

import argparse

import torch
from shapes import SHAPES
from tracing import ESTIMATORS, planned_and_traced, skeleton


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(SHAPES)}")
    parser.add_argument("--blocks", type=int, help="default: the model's own number")
    parser.add_argument("--dtypes", nargs="+", default=["bfloat16", "float16", "float32"])
    given = parser.parse_args()
    depth = {"num_hidden_layers": given.blocks} if given.blocks else {}
    print("| Model | Type | " + " | ".join(ESTIMATORS) + " |\n|---|---|" + "--:|" * len(ESTIMATORS))
    for name in given.models or SHAPES:
        for dtype in (getattr(torch, one) for one in given.dtypes):
            model = skeleton(name, dtype, **depth)
            pairs = (planned_and_traced(model, estimator) for estimator in ESTIMATORS)
            cells = (f"{plan.bytes / 1e9:.1f}, {trace.peak / 1e9:.1f}" for plan, trace in pairs)
            print(f"| {name} | {str(dtype)[6:]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
