"""The base class of attacks, and the functions that their steps share. Plug-ins import both."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from attacks.engine.classifiers.classifier import Classifier
from attacks.engine.devices import choose_batch_size, to_pixels
from attacks.engine.goals import Goal
from attacks.images import Photo
from attacks.results import Progress, ignore_progress
from attacks.specs import Spec

SpecT = TypeVar("SpecT", bound=Spec)


@dataclass(frozen=True)
class AttackContext:
    """The inputs of an attack that are the same for every batch of a setting."""

    # Up to 16 of the setting's photos, chosen by their digests.
    sample_photos: Sequence[Photo]
    # The photos for neuron statistics.
    calibration_photos: Sequence[Photo]
    seed: int
    cache_directory: Path
    # For slow work in the constructor. `calibrate` and `perturb` receive their own callbacks.
    progress: Progress = ignore_progress


class Attack(ABC, Generic[SpecT]):
    """The implementation of a spec. A subclass loads any networks in its constructor."""

    cpu_batch_size = 8
    # Peak GPU memory per image with a ResNet50. If that is too low, the batch size is halved.
    gpu_megabytes = 200

    def __init__(self, spec: SpecT, classifier: Classifier, context: AttackContext) -> None:
        self.spec = spec
        self.classifier = classifier
        self.context = context

    def calibrate(self, progress: Progress) -> dict[str, Any]:
        """Return, as JSON data, the values that must be equal for all pairs of a setting.

        The setting's first result is stored and passed to `perturb`, also on other workers. A
        checkpoint's hash goes under `NAME_sha256`, and a worker with another hash is rejected.
        """
        return {}

    def choose_batch_size(self) -> int:
        return choose_batch_size(self.classifier.device, self.cpu_batch_size, self.gpu_megabytes)

    def list_deviations(self) -> list[str]:
        """Describe the deviations from the published attack, for each pair's provenance."""
        return []

    @abstractmethod
    def perturb(
        self, real: Tensor, goal: Goal, calibration: dict[str, Any], progress: Progress
    ) -> tuple[Tensor, list[dict[str, Any]]]:
        """Return the adversarial images in whole grey levels, and each one's `Result.details`."""


def own_randomness(images: Tensor, seed: int) -> list[np.random.Generator]:
    """Return a random generator for each image, which depends only on its pixels and `seed`."""
    return [
        np.random.default_rng([seed % 2**64, zlib.crc32(pixels.tobytes())])
        for pixels in to_pixels(images)
    ]


def confidence_gradient(
    classifier: Classifier, goal: Goal, images: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each image's confidence, and the gradient of `goal`'s objective by its pixels."""
    images = images.detach().requires_grad_()
    logits = classifier.compute_search_logits(images)
    # A sum, not a mean, so that no image's gradient depends on the batch size.
    (gradient,) = torch.autograd.grad(goal.compute_objective(logits).sum(), images)
    return goal.compute_confidence(logits.detach()), gradient
