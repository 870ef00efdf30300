"""The reference models, which contain the planes."""

from functools import lru_cache

import torch

from attacks.engine.classifiers.weights import TimmWeights
from attacks.engine.planes.references.base import Reference
from attacks.engine.planes.references.resnet import ResNetReference
from attacks.engine.planes.references.vgg import Vgg16Reference
from attacks.specs import parse_architecture


def load_reference(
    model: str, device: torch.device, plane_names: tuple[str, ...] = (), checkpoint: str = ""
) -> Reference:
    """Load `model`. Empty `plane_names` select its default three, and ("all",) every plane."""
    return _load_cached_reference(TimmWeights.from_name(model, checkpoint), device, plane_names)


@lru_cache(maxsize=2)
def _load_cached_reference(
    weights: TimmWeights, device: torch.device, plane_names: tuple[str, ...]
) -> Reference:
    if parse_architecture(weights.model) == "vgg16":
        return Vgg16Reference(weights, device, plane_names)
    return ResNetReference(weights, device, plane_names)
