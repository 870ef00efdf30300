"""The fast solver's penalty: λ Σ relu(bound use - threshold)², plus the smoothing loss."""

import torch
from torch import Tensor

from attacks.engine import eager_operators
from attacks.engine.batches import Batched
from attacks.engine.cuda import load_operators
from attacks.engine.methods.d2b.constraints import BatchConstraints, PlaneConstraint
from attacks.engine.planes.references.forward_modes import DeltaForward, RecordingForward


class Penalty(Batched):
    def __init__(self, constraints: BatchConstraints) -> None:
        self.reference = constraints.reference
        self.real = constraints.real
        self.recording = RecordingForward(self.reference.dtype)
        self.reference.compute_exact_activations(self.real, self.recording)
        self.constants = [
            _compute_plane_constants(plane, self.reference.dtype) for plane in constraints.planes
        ]

    def compute_gradient(
        self, images: Tensor, weights: Tensor, threshold: float, smoothing: float = 0
    ) -> tuple[Tensor, Tensor]:
        """Return the estimated maximum bound uses, and the penalty's gradient on the pixels.

        The uses, and λ in `weights`, have the shape (image, plane).
        """
        pixel_change = (images - self.real).requires_grad_()
        mode = DeltaForward(self.recording, self.reference.delta_weights)
        changes = self.reference.compute_activations(pixel_change, mode)
        operators = load_operators(images.device) or eager_operators
        max_uses = []
        plane_gradients = []
        for change, weight, constants in zip(changes, weights.T, self.constants, strict=True):
            max_use, plane_gradient = operators.compute_plane_gradient(
                change.detach(), weight, threshold, smoothing, *constants
            )
            max_uses.append(max_use)
            plane_gradients.append(plane_gradient)
        (gradient,) = torch.autograd.grad(changes, pixel_change, plane_gradients)
        return torch.stack(max_uses, 1).float(), gradient


def _compute_plane_constants(plane: PlaneConstraint, dtype: torch.dtype) -> list[Tensor]:
    """Return `mean_slope`, `slope_gap` and `density` for `compute_plane_gradient`."""
    # The cached `plane.inverse_margins` would keep two more float32 tensors in memory.
    upper, lower = plane.bound.compute_inverse_margins(plane.real_activations, plane.epsilon)
    density = plane.bound.compute_density(plane.real_activations) / plane.epsilon
    return [tensor.to(dtype) for tensor in ((upper - lower) / 2, (upper + lower) / 2, density)]
