"""The distribution of each neuron's activation over the calibration photos."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import torch
from torch import Tensor

from attacks.engine.cache import compute_cache_key, load_or_compute
from attacks.engine.devices import to_tensor
from attacks.engine.planes.references import Reference
from attacks.images import Photo
from attacks.results import Progress

# With fewer photos a single neuron's SD is too noisy, so each channel is pooled over its positions.
MIN_PHOTOS_FOR_NEURON_STATISTICS = 100
MIN_SD = 1e-6


@dataclass(frozen=True)
class Distribution:
    """Tensors that broadcast over a batch of one plane. Their names are keys in cache files."""

    mean: Tensor
    sd: Tensor
    span: Tensor


class PlaneStatistics:
    """The `distributions` of the planes of `reference`, cached in `cache_directory` under `key`."""

    def __init__(
        self,
        reference: Reference,
        photos: Sequence[Photo],
        cache_directory: Path,
        progress: Progress,
    ) -> None:
        photos_by_digest = dict(sorted({photo.digest: photo for photo in photos}.items()))
        self.photo_count = len(photos_by_digest)
        self.is_pooled = self.photo_count < MIN_PHOTOS_FOR_NEURON_STATISTICS
        self.key = compute_cache_key(
            "statistics",
            reference.weights.model,
            reference.weights.sha256,
            reference.plane_names,
            list(photos_by_digest),
        )
        distinct_photos = list(photos_by_digest.values())
        tensors = load_or_compute(
            cache_directory,
            self.key,
            lambda: self._measure_distributions(reference, distinct_photos, progress),
        )
        tensors = {
            key: tensor.to(reference.device, memory_format=torch.channels_last)
            for key, tensor in tensors.items()
        }
        self.distributions = [
            Distribution(*(tensors[f"{plane_name}.{field.name}"] for field in fields(Distribution)))
            for plane_name in reference.plane_names
        ]

    def _measure_distributions(
        self, reference: Reference, photos: Sequence[Photo], progress: Progress
    ) -> dict[str, Tensor]:
        moments_by_plane = {name: _RunningMoments() for name in reference.plane_names}
        for index, photo in enumerate(photos):
            progress("Measuring neuron statistics", index / len(photos))
            image = to_tensor([photo.pixels], reference.device)
            planes = reference.compute_exact_activations(image)
            for moments, activations in zip(moments_by_plane.values(), planes, strict=True):
                moments.add_sample(activations)
        return {
            f"{plane_name}.{field_name}": tensor
            for plane_name, moments in moments_by_plane.items()
            for field_name, tensor in vars(moments.compute_distribution(self.is_pooled)).items()
        }


class _RunningMoments:
    """Welford's running mean and variance, which stay accurate in float32."""

    sample_count = 0

    def add_sample(self, activations: Tensor) -> None:
        if not self.sample_count:
            self.mean = torch.zeros_like(activations)
            self.sum_of_squares = torch.zeros_like(activations)
            self.minimum = activations.clone()
            self.maximum = activations.clone()
        self.sample_count += 1
        deviation = activations - self.mean
        self.mean.add_(deviation, alpha=1 / self.sample_count)
        self.sum_of_squares.addcmul_(deviation, activations - self.mean)
        self.minimum.clamp_(max=activations)
        self.maximum.clamp_(min=activations)

    def compute_distribution(self, is_pooled: bool) -> Distribution:
        mean = self.mean
        variance = self.sum_of_squares / self.sample_count
        span = self.maximum - self.minimum
        if is_pooled:
            spatial_dims = (2, 3)
            variance_of_means, mean = torch.var_mean(mean, spatial_dims, correction=0, keepdim=True)
            variance = variance.mean(spatial_dims, keepdim=True) + variance_of_means
            maximum = self.maximum.amax(spatial_dims, keepdim=True)
            span = maximum - self.minimum.amin(spatial_dims, keepdim=True)
        return Distribution(mean, variance.sqrt().clamp(min=MIN_SD), span.clamp(min=MIN_SD))
