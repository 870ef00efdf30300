"""How Gaussian each plane of a reference model is. The quantile bound assumes that they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import ks_1samp, norm
from torch import Tensor

from attacks.engine.devices import choose_device, to_tensor
from attacks.engine.planes.references import load_reference
from attacks.errors import AttackError
from attacks.images import Photo
from attacks.results import Progress, ignore_progress

NEURONS_PER_PLANE = 500
MIN_PHOTO_COUNT = 20


@dataclass(frozen=True)
class PlaneFit:
    name: str
    neuron_count: int
    # The mean Kolmogorov-Smirnov distance of a neuron from the Gaussian fitted to it.
    ks_distance: float
    # The sampled neurons' activations, each standardised by that neuron's mean and SD.
    z_scores: NDArray[np.float32]


def rank_planes(
    model: str,
    photos: Sequence[Photo],
    checkpoint: str = "",
    device: str | None = None,
    progress: Progress = ignore_progress,
) -> list[PlaneFit]:
    """Fit every plane of `model` on `photos`, and sort the fits by ascending `ks_distance`."""
    if len(photos) < MIN_PHOTO_COUNT:
        raise AttackError(
            f"Fitting a distribution needs at least {MIN_PHOTO_COUNT} photos, "
            f"but there are {len(photos)}. Add more photos."
        )
    reference = load_reference(model, choose_device(device), ("all",), checkpoint)
    samples = []
    for index, photo in enumerate(photos):
        progress("Measuring the planes", index / len(photos))
        planes = reference.compute_exact_activations(to_tensor([photo.pixels], reference.device))
        # The same seed selects the same neurons for every photo.
        generator = torch.Generator().manual_seed(0)
        samples.append([_sample_activations(plane, generator) for plane in planes])
    fits = []
    for name, plane, values in zip(
        reference.plane_names, planes, np.swapaxes(samples, 0, 1), strict=True
    ):
        z_scores = (values - values.mean(0)) / values.std(0).clip(min=1e-12)
        distance = float(ks_1samp(z_scores, norm.cdf, method="asymp").statistic.mean())
        fits.append(PlaneFit(name, plane.numel(), distance, z_scores.ravel()))
    return sorted(fits, key=lambda fit: fit.ks_distance)


def _sample_activations(activations: Tensor, generator: torch.Generator) -> NDArray[np.float32]:
    indices = torch.randint(activations.numel(), (NEURONS_PER_PLANE,), generator=generator)
    return activations.take(indices.to(activations.device)).cpu().numpy()
