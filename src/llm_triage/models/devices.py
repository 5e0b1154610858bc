"""The device and the dtype that a model runs in."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from transformers import PreTrainedConfig

from llm_triage.core.settings import Dtype
from llm_triage.errors import InputError, NumericalError

UNLIMITED_CONTEXT = 1 << 30
NO_MEMORY = ("can't allocate memory", "out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED")


def pick_devices(name: str, count: int | None = None) -> list[torch.device]:
    """The devices that this worker may use. The workers on a machine share out its GPUs."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise InputError(
            f"--device cannot be {name!r}: choose auto, cpu, cuda or cuda:N", option="device"
        )
    if kind == "cpu":
        return [torch.device("cpu")]
    visible = torch.cuda.device_count()
    share = count or (1 if index else max(1, visible // int(os.getenv("LOCAL_WORLD_SIZE", "1"))))
    first = int(index) if index else int(os.getenv("LOCAL_RANK", "0")) * share
    if first + share > visible:
        raise InputError(
            f"this needs GPU number {first + share - 1}, but torch sees {visible} GPUs. "
            "Use --device cpu, or fewer --gpus or workers",
            option="device",
        )
    return [torch.device("cuda", first + i) for i in range(share)]


def pick_device(name: str) -> torch.device:
    return pick_devices(name, 1)[0]


def pick_dtype(name: Dtype, device: torch.device) -> torch.dtype:
    if name == "auto":
        native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float32
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type to sum in: float32, or float64 for a float64 model."""
    return torch.promote_types(dtype, torch.float32)


def device_kind(device: torch.device) -> str:
    """Random numbers and rounding are the same on devices of one kind."""
    return str(torch.cuda.get_device_name(device)) if device.type == "cuda" else "cpu"


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + idle)
    free = psutil.virtual_memory().available
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdecimal():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free // int(os.getenv("LOCAL_WORLD_SIZE", "1"))


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA and its libraries allocate beside torch, and fail with other errors."""
    said = isinstance(error, RuntimeError) and any(words in str(error) for words in NO_MEMORY)
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """cuDNN plans anew for each shape, which takes far longer than the attention itself."""
    before = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(before)


def context_length(config: PreTrainedConfig) -> int:
    text = config.get_text_config()
    for key in ("max_position_embeddings", "n_positions", "max_seq_len", "context_length"):
        if (length := getattr(text, key, None)) and length > 0:
            return int(length)
    return UNLIMITED_CONTEXT


def non_finite(what: str, dtype: torch.dtype, *subjects: str) -> NumericalError:
    safer = {torch.float16: "bfloat16", torch.bfloat16: "float32"}.get(dtype, "float64")
    message = f"the {what} is not finite in {dtype_name(dtype)}. Try --dtype {safer}"
    return NumericalError(message, *subjects)
