"""Time and memory for reading a folder of documents, and one of ten times as many.

python -m benchmarks.speed.documents [--customers 50]
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from customers import Customer

from llm_triage.deletion.files import Reading


def read(folder: Path) -> tuple[int, float, float]:
    """Files, CPU seconds and the peak in MB. One customer first, so that imports are not timed."""
    list(Reading(folder / "0", None))
    started, reading = time.process_time(), Reading(folder, None)
    for _ in reading:
        pass
    assert all(file.status == "read" for file in reading.files)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return len(reading.files), time.process_time() - started, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=50, help="with four files each")
    customers = parser.parse_args().customers
    for count in (customers, 10 * customers):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                Customer.invent(number).write(Path(folder, str(number)), number)
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                files, seconds, peak = fresh.submit(read, Path(folder)).result()
        print(f"{files:6,} files: {seconds:.1f} s, {peak:.0f} MB at most")


if __name__ == "__main__":
    main()
