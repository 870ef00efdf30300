"""Sparse (Croce and Hein, 2019): PGD0 with the σ-map.

Each pixel moves along its colour vector σx, so the search is over one λ for each pixel.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from attacks.engine.classifiers.classifier import Classifier
from attacks.engine.goals import Goal
from attacks.engine.loop import Attack, confidence_gradient, own_randomness
from attacks.engine.search import BestCandidateSearch, run_search
from attacks.results import Progress
from attacks.specs import Sparse

# The mean absolute change of a step, in grey levels.
INITIAL_STEP_SIZE = 5
FINAL_STEP_SIZE = 0.1
MIN_DIVISOR = 1e-12


class SparseAttack(Attack[Sparse]):
    def list_deviations(self) -> list[str]:
        return [
            "the pixel count is scaled up from 32 × 32 images, and the steps shrink",
            "one long run on the confidence takes the place of restarts on the cross-entropy",
        ]

    def perturb(
        self, real: Tensor, goal: Goal, calibration: dict[str, Any], progress: Progress
    ) -> tuple[Tensor, list[dict[str, Any]]]:
        rngs = own_randomness(real, self.context.seed)
        noise = np.stack([rng.uniform(-1, 1, (1, *real.shape[2:])) for rng in rngs])
        lambdas = self.spec.kappa * torch.tensor(noise).to(real)
        search = SparseSearch(self.spec, self.classifier, real, goal, lambdas)
        images = run_search(search, self.spec.steps + 1, progress)
        changed_counts = (images != real).any(1).sum((1, 2))
        return images, [{"changed_pixels": count} for count in changed_counts.tolist()]


class SparseSearch(BestCandidateSearch):
    def __init__(
        self, spec: Sparse, classifier: Classifier, real: Tensor, goal: Goal, lambdas: Tensor
    ) -> None:
        # In the channels-first layout, sums over the channels are several times faster.
        real = real.contiguous()
        super().__init__(real)
        self.spec = spec
        self.classifier = classifier
        self.real = real
        self.goal = goal
        # Before the projection onto the constraints.
        self.lambdas = lambdas
        self.max_changed_pixels = int(spec.strength / 100 * real[0, 0].numel())
        self.vectors = compute_sigma_map(real / 255) * real
        self.squared_norms = self.vectors.square().sum(1, keepdim=True)
        # Multiplying a change of the pixels by this, and summing the channels, gives its λ.
        self.dual_vectors = self.vectors / self.squared_norms.clamp(min=MIN_DIVISOR)
        divisor = self.vectors.clamp(min=MIN_DIVISOR)
        self.min_lambdas = (-real / divisor).amax(1, keepdim=True).clamp(min=-spec.kappa)
        self.max_lambdas = ((255 - real) / divisor).amin(1, keepdim=True).clamp(max=spec.kappa)

    def take_step(self) -> None:
        lambdas = self._project_lambdas()
        # Truncation rounds towards the photo, so that the 8-bit image keeps the bound too.
        images = (lambdas * self.vectors).trunc_().add_(self.real)
        confidence, gradient = confidence_gradient(self.classifier, self.goal, images)
        self.record_candidate(images, confidence)
        gradient = gradient.contiguous()
        mean_magnitude = gradient.abs().mean((1, 2, 3), keepdim=True).clamp(min=MIN_DIVISOR)
        step_size = self.compute_geometric_decay(
            INITIAL_STEP_SIZE, FINAL_STEP_SIZE, self.spec.steps
        )
        lambda_gradient = (gradient * self.dual_vectors).sum(1, keepdim=True)
        torch.addcmul(lambdas, lambda_gradient, step_size / mean_magnitude, out=self.lambdas)

    def _project_lambdas(self) -> Tensor:
        """Return the nearest λs within their bounds, with at most `max_changed_pixels` nonzero."""
        clamped = self.lambdas.clamp(self.min_lambdas, self.max_lambdas)
        # How much a pixel's clamped λ reduces the squared projection error, compared with 0.
        gains = (2 * self.lambdas - clamped).mul_(clamped).mul_(self.squared_norms).flatten(1)
        kept_indices = gains.topk(self.max_changed_pixels, sorted=False).indices
        mask = torch.zeros_like(gains).scatter_(1, kept_indices, 1)
        return clamped.mul_(mask.view_as(clamped))


def compute_sigma_map(images: Tensor) -> Tensor:
    """Return σ, which is small along horizontal and vertical edges, where a change is visible."""
    padded = F.pad(images, (1, 1, 1, 1), "replicate")
    horizontal_sd = padded[..., 1:-1, :].unfold(3, 3, 1).std(-1, correction=0)
    vertical_sd = padded[..., 1:-1].unfold(2, 3, 1).std(-1, correction=0)
    return torch.minimum(horizontal_sd, vertical_sd).sqrt()
