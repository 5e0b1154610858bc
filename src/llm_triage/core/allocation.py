"""Settings of the allocators. Torch and oneDNN read theirs from the environment, at first use."""

from __future__ import annotations

import ctypes
import os
import platform
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's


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
    # Each training step frees its gradients. glibc would hand their pages back, and fault them in
    # again in the next step.
    if platform.libc_ver()[0] == "glibc" and not any(v.startswith("MALLOC_") for v in os.environ):
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 25)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
