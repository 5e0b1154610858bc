"""Settings that torch and oneDNN read from the environment, once, when they are first used."""

from __future__ import annotations

import os
from pathlib import Path


def set_defaults() -> None:
    """A variable that the user has set stays as it is."""
    # oneDNN and torch each keep a compiled kernel for every shape, and nearly every pass has a new
    # length. At their default of 1,024 kernels, a long run grows by most of a gigabyte. One pass
    # needs fewer than 128.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "128")
    # Every tensor over 32 MB is mapped afresh. In pages of 2 MB, that takes a quarter of the time.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
