"""What a command costs beyond its measurements, in CPU seconds of one fresh process.

python -m benchmarks.speed.overhead audit BASE CHECKPOINT --facts FILE --no-cache --out DIR
"""

import sys
import time
from collections import Counter

from llm_triage.cli import main


def run() -> None:
    from llm_triage.pipeline import audit, driver, folder

    spent = Counter(imports=time.process_time())

    def timed(owner, name, label):
        function = getattr(owner, name)

        def wrapper(*given):
            started = time.process_time()
            found = function(*given)
            found = list(found) if label == "evidence" else found  # it is a generator
            spent[label] += time.process_time() - started
            return found

        setattr(owner, name, wrapper)

    timed(audit, "open_audit", "opening and fingerprinting the base")
    timed(audit, "new_results", "comparing weights")
    timed(driver, "_measure", "evidence")
    timed(folder.AuditFolder, "save", "results and page")
    status, total = main(sys.argv[1:]), time.process_time()
    print(*(f"{label}: {seconds:.1f} s" for label, seconds in spent.items()), sep="\n")
    print(f"whole: {total:.1f} s, {total / spent['evidence'] - 1:.0%} over the evidence")
    sys.exit(status)


if __name__ == "__main__":
    run()
