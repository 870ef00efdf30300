"""The bounds on the activations of one batch of real images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from attacks.engine.batches import Batched
from attacks.engine.planes.bounds import Bound
from attacks.engine.planes.references import Reference

# The margin keeps a verified image within the bound in any other float32 or float64 arithmetic.
MAX_VERIFIED_USE = 0.999
SHRINK_FACTORS = (0.99, 0.97, 0.94, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2, 0.1, 0)


@dataclass
class PlaneConstraint(Batched):
    bound: Bound
    real_activations: Tensor
    epsilon: float

    @cached_property
    def inverse_margins(self) -> tuple[Tensor, Tensor]:
        return self.bound.compute_inverse_margins(self.real_activations, self.epsilon)

    @cached_property
    def normalised_real_activations(self) -> Tensor:
        return self.bound.normalise_activations(self.real_activations)

    def compute_bound_use(self, activations: Tensor) -> Tensor:
        """Return each neuron's change as a fraction of its margin. Up to 1 is feasible."""
        upper, lower = self.inverse_margins
        real = self.real_activations
        return (activations - real).relu() * upper + (real - activations).relu() * lower

    def clip_activations(self, activations: Tensor) -> Tensor:
        upper, lower = self.inverse_margins
        real = self.real_activations
        return activations.clamp(real - 1 / lower, real + 1 / upper)


class BatchConstraints(Batched):
    shared_attributes = ("epsilons",)

    def __init__(
        self, reference: Reference, bounds: Sequence[Bound], epsilons: Sequence[float], real: Tensor
    ) -> None:
        self.reference = reference
        self.real = real
        self.epsilons = real.new_tensor(epsilons)
        planes = zip(bounds, reference.compute_exact_activations(real), epsilons, strict=True)
        self.planes = [PlaneConstraint(*plane) for plane in planes]

    def compute_distances(self, images: Tensor) -> Tensor:
        """Return float32 distances of shape (image, plane). Up to `epsilons` is feasible."""
        planes = zip(self.planes, self.reference.compute_exact_activations(images), strict=True)
        distances = [
            plane.bound.compute_distance(plane.real_activations, activations)
            for plane, activations in planes
        ]
        return torch.stack(distances, 1)

    def quantise_within_bound(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return 8-bit images and their distances. Infeasible changes shrink, at worst to zero."""
        change = images - self.real
        images = images.round()
        distances = self.compute_distances(images)
        # Without dithering, all changes of one grey level would round to zero at the same factor.
        noise = torch.rand(change.shape[1:], generator=torch.Generator().manual_seed(0))
        dither = (0.98 * (noise - 0.5)).to(change.device) * (change == change.round())
        for factor in SHRINK_FACTORS:
            (rows,) = torch.where(~(distances <= MAX_VERIFIED_USE * self.epsilons).all(1))
            if not len(rows):
                break
            images[rows] = (self.real + factor * change + dither)[rows].round()
            distances[rows] = self.select_rows(rows).compute_distances(images[rows])
        return images, distances
