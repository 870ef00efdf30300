"""A file of weights, in the formats of the libraries that train robust classifiers."""

import hashlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from attacks.engine.classifiers.normaliser import InputNormaliser
from attacks.errors import AttackError

# The keys under which adversarial training libraries save the input normalisation.
MEAN_KEYS = ("normalizer.new_mean", "normalize.mean")
SD_KEYS = ("normalizer.new_std", "normalize.std")
# What a file that is corrupt, or holds something other than a state dict, can raise.
LOAD_ERRORS = (
    SafetensorError,
    pickle.UnpicklingError,
    RuntimeError,
    EOFError,
    AttributeError,
    LookupError,
    TypeError,
)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    # Empty for a model's published weights.
    sha256: str = ""

    @classmethod
    def from_path(cls, path: str | Path) -> "Checkpoint":
        path = Path(path).expanduser()
        if not path.is_file():
            raise AttackError(
                f"There is no checkpoint at {path}. Give its full path on the worker."
            )
        with path.open("rb") as file:
            return cls(path, hashlib.file_digest(file, "sha256").hexdigest())

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """The state dict, without wrapper prefixes or the Madry lab's second copy of the model."""
        try:
            if self.path.suffix == ".safetensors":
                content: Any = load_file(self.path)
            else:
                content = torch.load(self.path, map_location="cpu", weights_only=True)
            state = content.get("state_dict", content.get("model", content))
            tensors = {
                key.removeprefix("module.").removeprefix("model."): tensor
                for key, tensor in state.items()
            }
        except LOAD_ERRORS:
            raise AttackError(
                f"{self.path} holds no plain weights. Save the model's state_dict, as safetensors "
                "or with torch.save."
            ) from None
        return {key: tensor for key, tensor in tensors.items() if not key.startswith("attacker.")}

    def build_normaliser(
        self, default_mean: Sequence[float], default_sd: Sequence[float], device: torch.device
    ) -> InputNormaliser:
        """Use the mean and SD that the file holds, or else the defaults."""
        mean = self._get_tensor(MEAN_KEYS, default_mean)
        sd = self._get_tensor(SD_KEYS, default_sd)
        return InputNormaliser(mean, sd, device)

    def _get_tensor(self, keys: Sequence[str], default: Sequence[float]) -> Tensor:
        for key in keys:
            if key in self.tensors:
                return self.tensors[key]
        return torch.tensor(default)

    def load_into(self, module: nn.Module, name: str, require_all_keys: bool = True) -> None:
        """Load every tensor of `module`, since a skipped key would leave random weights in it.

        `name` identifies `module` in the error. With `require_all_keys`, `module` must also use
        every tensor of the file.
        """
        module_keys = module.state_dict().keys()
        tensors = {
            key: tensor
            for key, tensor in self.tensors.items()
            if key in module_keys or (require_all_keys and key not in MEAN_KEYS + SD_KEYS)
        }
        try:
            module.load_state_dict(tensors)
        except RuntimeError as error:
            cause = " ".join(str(error).splitlines()[1].split())
            raise AttackError(
                f"{self.path} does not fit {name} ({cause:.200}). Name the right architecture."
            ) from None
