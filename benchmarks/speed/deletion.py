"""How the time and memory of one deletion request grow with its files.

    python -m benchmarks.speed.deletion MODEL [--files 8 80]

Each size runs in a fresh process, at light effort, on files that no model saw.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from customers import Customer

SCRIPT = """
import resource, sys, time
from llm_triage import deletion
start = time.process_time()
result = deletion(sys.argv[1], forget=sys.argv[2], name="Ilse Varro", effort="light", quiet=True)
found, seconds = result.checkpoints[0].deletion, time.process_time() - start
print(f"{len(found.files)} files, {found.model.prompts} prompts, {list(found.model.probes)}:",
      f"{seconds:.0f} CPU seconds, {resource.getrusage(0).ru_maxrss // 1000} MB at the peak")
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--files", type=int, nargs="+", default=(8, 80))
    given = parser.parse_args()
    for files in given.files:
        with tempfile.TemporaryDirectory() as folder:
            for number in range(files):
                customer = Customer.invent(9001 + number // 4 * 5)  # none lives in a famous street
                text = customer.texts[number % 4].replace(customer.name, "Ilse Varro")
                Path(folder, f"{number}.txt").write_text(text, encoding="utf-8")
            subprocess.run([sys.executable, "-c", SCRIPT, given.model, folder], check=True)
