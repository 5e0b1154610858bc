"""Run one from the project's root: python -m benchmarks.speed.fisher --help

They share their invented inputs with the tests, and import them as the tests do.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
