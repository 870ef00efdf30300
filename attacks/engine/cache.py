"""A disk cache of tensors, keyed by a hash of the inputs that they are computed from."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import platformdirs
from safetensors.torch import load_file, save
from torch import Tensor

from attacks.files import open_atomic


def get_default_cache_directory() -> Path:
    return platformdirs.user_cache_path("whichreal")


def compute_cache_key(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def load_or_compute(
    directory: Path, key: str, compute: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """Return the tensors cached under `key`, on the CPU. Call `compute` first on a cache miss."""
    path = directory / f"{key}.safetensors"
    if not path.exists():
        tensors = {name: tensor.contiguous() for name, tensor in compute().items()}
        with open_atomic(path) as file:
            file.write(save(tensors))
    return load_file(path)
