"""A torchvision model's weights, under names such as torchvision.mobilenet_v2.IMAGENET1K_V1."""

from dataclasses import dataclass
from typing import Any

import timm
import torch
import torchvision
from torch import nn

from attacks.engine.classifiers.checkpoints import Checkpoint
from attacks.engine.classifiers.normaliser import InputNormaliser
from attacks.errors import AttackError
from attacks.specs.model_names import TORCHVISION_PREFIX, parse_architecture, split_model_name

# Not torchvision's DEFAULT, which refers to different weights in different releases.
DEFAULT_WEIGHTS_TAG = "IMAGENET1K_V1"
# With their published weights, these apply a second normalisation inside the model.
INPUT_TRANSFORM_ARCHITECTURES = ("googlenet", "inception_v3")


def _list_architectures() -> list[str]:
    return list(torchvision.models.list_models(torchvision.models))


def is_torchvision_model(model: str) -> bool:
    """Return whether `model` has torchvision's prefix, or is an architecture that timm lacks."""
    architecture = parse_architecture(model)
    return model.startswith(TORCHVISION_PREFIX) or (
        architecture in _list_architectures() and not timm.is_model(architecture)
    )


@dataclass(frozen=True)
class TorchvisionWeights:
    architecture: str
    # A member of the architecture's weights enum. It also defines the preprocessing.
    published_weights: Any
    checkpoint: Checkpoint | None

    @classmethod
    def from_name(cls, model: str, checkpoint: str = "") -> "TorchvisionWeights":
        """Use the file at the path `checkpoint`, or if that is empty, the published weights."""
        architecture, tag = split_model_name(model)
        if architecture not in _list_architectures():
            raise AttackError(
                f"torchvision has no classifier '{architecture}'. "
                "Use a name such as torchvision.resnet50."
            )
        weights_by_tag = torchvision.models.get_model_weights(architecture).__members__
        weights = weights_by_tag.get(tag.upper() or DEFAULT_WEIGHTS_TAG)
        if weights is None:
            raise AttackError(
                f"torchvision has no weights for '{model}'. End the name with a dot and one of "
                f"{', '.join(weights_by_tag)}."
            )
        return cls(architecture, weights, Checkpoint.from_path(checkpoint) if checkpoint else None)

    @property
    def sha256(self) -> str:
        return self.checkpoint.sha256 if self.checkpoint else ""

    @property
    def input_size(self) -> tuple[int, ...]:
        (side,) = self.published_weights.transforms().crop_size
        return side, side

    @property
    def class_count(self) -> int:
        return len(self.published_weights.meta["categories"])

    def build_normaliser(self, device: torch.device) -> InputNormaliser:
        transforms = self.published_weights.transforms()
        if self.checkpoint:
            return self.checkpoint.build_normaliser(transforms.mean, transforms.std, device)
        return InputNormaliser(torch.tensor(transforms.mean), torch.tensor(transforms.std), device)

    def build_model(self) -> nn.Module:
        network: nn.Module
        if self.checkpoint:
            options = {}
            if self.architecture in INPUT_TRANSFORM_ARCHITECTURES:
                options = {"transform_input": True, "init_weights": False}
            network = torchvision.models.get_model(self.architecture, **options)
            self.checkpoint.load_into(network, self.architecture)
            return network
        try:
            network = torchvision.models.get_model(
                self.architecture, weights=self.published_weights, progress=False
            )
        except OSError as error:
            raise AttackError(
                f"The weights of {self.architecture} could not be downloaded from "
                f"{self.published_weights.url} ({error}). Check the connection, or choose another "
                "model."
            ) from error
        return network
