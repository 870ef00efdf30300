"""Code that runs only on CUDA. Each part has an equivalent in plain PyTorch."""

import logging
from functools import cache
from importlib import import_module
from types import ModuleType

import torch

from attacks.engine.devices import select_compute_dtype

logger = logging.getLogger(__name__)


@cache
def load_operators(device: torch.device) -> ModuleType | None:
    """Return the module `operators` if its kernels compute correctly on `device`, or else None."""
    if device.type != "cuda" or select_compute_dtype(device) != torch.bfloat16:
        return None
    try:
        import_module("attacks.engine.cuda.self_check").check_operators(device, torch.bfloat16)
    except Exception as error:  # Triton's failures share no base class.
        logger.warning(
            "The fused GPU kernels cannot be used (%s: %.200s), so attacks run unfused and "
            "slower. They need Triton, a C compiler and Python.h (the package python3-dev).",
            type(error).__name__,
            error,
        )
        return None
    return import_module("attacks.engine.cuda.operators")
