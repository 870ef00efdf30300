"""The base class of the reference models."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor, nn

from attacks.engine.classifiers.weights import TimmWeights
from attacks.engine.devices import select_compute_dtype, use_full_precision
from attacks.engine.planes.references.forward_modes import StandardForward
from attacks.errors import AttackError

STANDARD_FORWARD = StandardForward()


class Reference(ABC):
    """A model that runs only as far as its last selected plane."""

    def __init__(
        self,
        weights: TimmWeights,
        device: torch.device,
        requested_names: Sequence[str],
        available_names: list[str],
    ) -> None:
        if list(requested_names) == ["all"]:
            requested_names = available_names
        for name in requested_names:
            if name not in available_names:
                raise AttackError(
                    f"{weights.model} has no plane '{name}'. Use {', '.join(available_names)}."
                )
        self.plane_names = [name for name in available_names if name in requested_names]
        self.depth = available_names.index(self.plane_names[-1]) + 1
        self.weights = weights
        self.device = device
        self.dtype = select_compute_dtype(device)
        self.normaliser = weights.build_normaliser(device)
        self.delta_weights: dict[nn.Conv2d, Tensor] = {}

    def _register_convolution(self, conv: nn.Conv2d) -> nn.Conv2d:
        """Freeze `conv`, move it to the device, and store its weight for `DeltaForward`."""
        conv.requires_grad_(False).to(self.device).to(memory_format=torch.channels_last)
        self.delta_weights[conv] = conv.weight.to(self.dtype)
        return conv

    @abstractmethod
    def _generate_planes(self, x: Tensor, mode: StandardForward) -> Iterator[tuple[str, Tensor]]:
        """Yield the name and activations of each available plane, for normalised images `x`."""

    def compute_activations(
        self, images: Tensor, mode: StandardForward = STANDARD_FORWARD
    ) -> list[Tensor]:
        """Return the activations of each plane in `plane_names`."""
        planes = self._generate_planes(mode.normalise_images(self.normaliser, images), mode)
        return [values for name, values in islice(planes, self.depth) if name in self.plane_names]

    def compute_exact_activations(
        self, images: Tensor, mode: StandardForward = STANDARD_FORWARD
    ) -> list[Tensor]:
        with use_full_precision():
            return self.compute_activations(images, mode)
