"""Finding, reading and placing models and adapters, and their target set."""

import importlib
import importlib.util
import logging
import sys


def _import_bitsandbytes_offline() -> None:
    """peft imports bitsandbytes, which asks the hub for a kernel unless `kernels` is hidden."""
    if "bitsandbytes" in sys.modules or importlib.util.find_spec("bitsandbytes") is None:
        return
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    kernels = sys.modules.get("kernels")
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        if kernels is not None:
            sys.modules["kernels"] = kernels


_import_bitsandbytes_offline()
