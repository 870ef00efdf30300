"""The small networks through which two of the attacks change an image, and their training."""

from pathlib import Path

import attacks
from attacks.engine.classifiers.checkpoints import Checkpoint

WEIGHTS_DIRECTORY = Path(attacks.__file__).with_name("weights")


def get_network_checkpoint(name: str, custom_path: str = "") -> Checkpoint:
    """Return the file at `custom_path`, or if that is empty, the bundled weights of `name`."""
    return Checkpoint.from_path(custom_path or WEIGHTS_DIRECTORY / f"{name}.safetensors")
