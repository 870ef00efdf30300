"""The choice of device, batch size and precision, and conversions between images and tensors."""

import ctypes
import logging
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from attacks.errors import AttackError
from attacks.images import Pixels

logger = logging.getLogger(__name__)

# Enough to fill a GPU. A crash loses one batch.
MAX_GPU_BATCH_SIZE = 128
# Parameters of mallopt, from malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def choose_device(name: str | None = None) -> torch.device:
    """Return the device `name`; by default the first GPU, or the CPU if no GPU is usable."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name is None:
        return _choose_default_device() if gpus else torch.device("cpu")
    available = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if name.lower() not in available:
        raise AttackError(f"There is no device '{name}' here. Use {' or '.join(available)}.")
    device = torch.device(name.lower())
    if device.type == "cuda":
        _check_gpu(device)
    return device


@cache
def _choose_default_device() -> torch.device:
    try:
        return choose_device("cuda")
    except AttackError as error:
        logger.warning("%s Running on the CPU, which is far slower.", error)
        return torch.device("cpu")


def _check_gpu(device: torch.device) -> None:
    """Run a kernel: `device_count` includes GPUs whose driver or architecture is unsupported."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        cause = str(error).splitlines()[0].partition(". ")[0]
        raise AttackError(
            f"PyTorch {torch.__version__} (CUDA {torch.version.cuda}) cannot use {device}: "
            f"{cause}. Check nvidia-smi, then update the driver or install a PyTorch build for "
            "this driver and card."
        ) from None


def choose_batch_size(device: torch.device, cpu_batch_size: int, gpu_megabytes: int) -> int:
    """Return `cpu_batch_size`, or how many images of `gpu_megabytes` fit in free GPU memory."""
    if device.type != "cuda":
        return cpu_batch_size
    cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free_bytes = torch.cuda.mem_get_info(device)[0] + cached_bytes
    return max(1, min(free_bytes // (gpu_megabytes << 20), MAX_GPU_BATCH_SIZE))


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu ({torch.cpu.get_capabilities()['cpu_name']})"


def select_compute_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        capabilities = torch.cpu.get_capabilities()
        is_native = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def configure_malloc(device: torch.device) -> None:
    """Make glibc keep freed memory: faulting it in again costs a fifth of a step on the CPU.

    This affects the whole process, so programs call it and the library never does.
    """
    if device.type == "cpu" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(M_MMAP_MAX, 0)


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Stop cuDNN from rounding the inputs of float32 convolutions to a 10-bit mantissa."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@contextmanager
def use_full_precision() -> Iterator[None]:
    """Disable TF32 and gradients, for measurements."""
    with torch.no_grad(), disable_tf32():
        yield


def to_tensor(images: Sequence[Pixels], device: torch.device) -> Tensor:
    # Permuting keeps the channels last in memory, where convolutions are fastest.
    return torch.from_numpy(np.stack(images)).to(device).permute(0, 3, 1, 2).float()


def to_pixels(images: Tensor) -> list[Pixels]:
    return list(images.round().to(torch.uint8).permute(0, 2, 3, 1).cpu().numpy())


def reshape_per_image(values: Tensor) -> Tensor:
    """Reshape one value per image so that it broadcasts over a batch."""
    return values.view(-1, 1, 1, 1)
