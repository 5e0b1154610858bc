"""How often --quick gives the class of the full CoFi audit that a finished run holds.

python -m benchmarks.accuracy.quick_agreement RUN
"""

from __future__ import annotations

import argparse
from dataclasses import replace

from llm_triage.core.settings import Protocol, Runtime
from llm_triage.pipeline.audit import run_audit
from llm_triage.pipeline.reopen import choose, open_run, request_of
from llm_triage.session.request import QUICK, Selection


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("run")
    options.add_argument("--seed", type=int, default=1, help="other subsets than the run's own")
    arguments = options.parse_args()
    run = open_run(arguments.run)
    checkpoints = choose(run.results, ())
    request = request_of(run, Selection(), Runtime(), checkpoints)
    own = request.protocol
    changes = {"quick": True, "seed": arguments.seed, "samples": min(own.samples, QUICK["samples"])}
    protocol = Protocol(**own.model_dump() | QUICK | changes)
    quick = run_audit(replace(request, protocol=protocol, out=None, earlier=None)).results
    pairs = [(a.verdict, b.verdict) for a, b in zip(checkpoints, quick.checkpoints, strict=True)]
    for checkpoint, (full, fast) in zip(quick.checkpoints, pairs, strict=True):
        subsets = len(checkpoint.corpora[0].cofi.subsets)
        print(
            f"{checkpoint.name:24} {full.label:21} {full.confidence:.2f}   "
            f"{fast.label:21} {fast.confidence:.2f} after {subsets} subsets"
        )
    sure = [(full, fast) for full, fast in pairs if fast.confidence >= 0.95]
    for title, among in (("all", pairs), ("those that --quick is sure of", sure)):
        print(f"{title}: {sum(a.label == b.label for a, b in among)} of {len(among)} agree")


if __name__ == "__main__":
    main()
