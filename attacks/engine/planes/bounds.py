"""Bounds on the change of each neuron from its activation on the real image."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from attacks.engine.planes.references import Reference
from attacks.engine.planes.statistics import Distribution


class Bound(ABC):
    """Normalises each neuron's activation to a unit range, in which it may change by at most ε."""

    def __init__(self, distribution: Distribution) -> None:
        self.distribution = distribution

    @abstractmethod
    def normalise_activations(self, activations: Tensor) -> Tensor: ...

    @abstractmethod
    def compute_density(self, activations: Tensor) -> Tensor:
        """Return the derivative of `normalise_activations`."""

    @abstractmethod
    def compute_inverse_margins(self, activations: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
        """Return 1 / the allowed increase and 1 / the allowed decrease; 0 if it is unlimited."""

    def compute_distance(self, real_activations: Tensor, activations: Tensor) -> Tensor:
        """Return each image's maximum change of a normalised activation."""
        real = self.normalise_activations(real_activations)
        return (self.normalise_activations(activations) - real).abs_().amax((1, 2, 3))


class QuantileBound(Bound):
    def normalise_activations(self, activations: Tensor) -> Tensor:
        quantiles: Tensor = ndtr(self._standardise_activations(activations))
        return quantiles

    def compute_density(self, activations: Tensor) -> Tensor:
        z_scores = self._standardise_activations(activations)
        return z_scores.square_().mul_(-0.5).exp_() / (math.sqrt(math.tau) * self.distribution.sd)

    def compute_inverse_margins(self, activations: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
        def invert_upper_margin(z_scores: Tensor) -> Tensor:
            margin: Tensor = ndtri((ndtr(z_scores) + epsilon).clamp_(max=1)) - z_scores
            return margin.mul_(self.distribution.sd).reciprocal_()

        z_scores = self._standardise_activations(activations)
        return invert_upper_margin(z_scores), invert_upper_margin(-z_scores)

    def _standardise_activations(self, activations: Tensor) -> Tensor:
        return (activations - self.distribution.mean).div_(self.distribution.sd)


class MinMaxBound(Bound):
    def normalise_activations(self, activations: Tensor) -> Tensor:
        return activations / self.distribution.span

    def compute_density(self, activations: Tensor) -> Tensor:
        return torch.ones_like(activations) / self.distribution.span

    def compute_inverse_margins(self, activations: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
        inverse_margin = self.compute_density(activations) / epsilon
        return inverse_margin, inverse_margin


def compute_plane_distances(
    reference: Reference, bounds: Sequence[Bound], real: Tensor, images: Tensor
) -> Tensor:
    """Return the distances of `images` from `real`, with shape (image, plane)."""
    planes = zip(
        bounds,
        reference.compute_exact_activations(real),
        reference.compute_exact_activations(images),
        strict=True,
    )
    return torch.stack([bound.compute_distance(*activations) for bound, *activations in planes], 1)


BOUNDS: dict[str, type[QuantileBound | MinMaxBound]] = {
    "quantile": QuantileBound,
    "min-max": MinMaxBound,
}
