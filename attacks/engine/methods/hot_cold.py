"""Hot/cold (Rozsa, Rudd and Boult, 2016): a line search along one gradient.

The gradient raises the logit of the "hot" class, and lowers that of the true, "cold" class.
"""

import math
from typing import Any

import torch
from torch import Tensor

from attacks import metrics
from attacks.engine.batches import map_in_threads
from attacks.engine.devices import reshape_per_image, to_pixels
from attacks.engine.goals import Goal
from attacks.engine.loop import Attack
from attacks.engine.ssim import compute_ssim
from attacks.results import Progress
from attacks.specs import HotCold

# A distance is the largest change of a pixel before clipping, in grey levels. The minimum rounds
# to no change.
MIN_DISTANCE = 0.4
MAX_DISTANCE = 1e5
# The evaluated distances lie within this factor of the largest one that the SSIM allows.
DISTANCE_RANGE_FACTOR = 64
# Enough to locate that largest distance to within 1%.
BISECTION_ROUNDS = 11
SHRINK_FACTOR = 0.99


class HotColdAttack(Attack[HotCold]):
    def list_deviations(self) -> list[str]:
        return [
            "it keeps the most confident image, not the nearest adversarial one",
            "the SSIM is taken without aligning the images",
        ]

    def perturb(
        self, real: Tensor, goal: Goal, calibration: dict[str, Any], progress: Progress
    ) -> tuple[Tensor, list[dict[str, Any]]]:
        line = LineSearch(real, self._compute_direction(real, goal), self.spec.strength)
        distances = line.shrink_to_min_ssim(self._select_distances(line, goal, progress))
        details = [{"distance": distance} for distance in distances.tolist()]
        return line.render_images(distances), details

    def _compute_direction(self, real: Tensor, goal: Goal) -> Tensor:
        """Return the hot/cold gradient, scaled to an ℓ∞ norm of 1 for each image."""
        images = real.detach().requires_grad_()
        logits = self.classifier.compute_search_logits(images)
        cold_classes = goal.labels[:, None]
        if goal.targets is None:
            hot_classes = logits.scatter(1, cold_classes, -torch.inf).argmax(1, keepdim=True)
        else:
            hot_classes = goal.targets[:, None]
        weighted_logits = logits.detach().abs() * logits
        objective = weighted_logits.gather(1, hot_classes) - weighted_logits.gather(1, cold_classes)
        (gradient,) = torch.autograd.grad(objective.sum(), images)
        return gradient / reshape_per_image(gradient.abs().amax((1, 2, 3))).clamp(min=1e-30)

    def _select_distances(self, line: "LineSearch", goal: Goal, progress: Progress) -> Tensor:
        """Return each image's most confident distance on a geometric grid, then a finer one."""
        evaluated_distances: list[Tensor] = []
        confidences: list[Tensor] = []

        def evaluate_grid(grid: Tensor) -> Tensor:
            """Evaluate each row of `grid`, and return the best distances of all grids so far."""
            for distances in grid:
                progress("Attacking", len(confidences) / self.spec.steps)
                logits = self.classifier.compute_search_logits(line.render_images(distances))
                confidences.append(goal.compute_confidence(logits))
                evaluated_distances.append(distances)
            best_indices = torch.stack(confidences).argmax(0, keepdim=True)
            return torch.stack(evaluated_distances).gather(0, best_indices)[0]

        max_distances = line.find_max_distances()
        coarse_count = math.ceil(self.spec.steps / 2)
        ratio = DISTANCE_RANGE_FACTOR ** (1 / coarse_count)
        exponents = torch.arange(coarse_count).to(max_distances)[:, None]
        best_distances = evaluate_grid(max_distances / ratio**exponents)

        fine_count = self.spec.steps - coarse_count
        lower = best_distances / ratio
        upper = torch.minimum(best_distances * ratio, max_distances)
        fractions = torch.linspace(0, 1, fine_count + 2).to(max_distances)[1:-1, None]
        return evaluate_grid(torch.lerp(lower, upper, fractions))


class LineSearch:
    """The rounded images `real + distance * direction` whose SSIM is at least `min_ssim`."""

    def __init__(self, real: Tensor, direction: Tensor, min_ssim: float) -> None:
        self.real = real
        self.direction = direction
        self.min_ssim = min_ssim

    def render_images(self, distances: Tensor) -> Tensor:
        images = self.real.addcmul(self.direction, reshape_per_image(distances))
        return images.clamp_(0, 255).round_()

    def find_max_distances(self) -> Tensor:
        """Bisect for the distances at which the SSIM falls to `min_ssim`, up to `MAX_DISTANCE`."""
        upper = self.real.new_full((len(self.real),), MAX_DISTANCE)
        lower = torch.where(self._has_min_ssim(upper), upper, MIN_DISTANCE)
        for _ in range(BISECTION_ROUNDS):
            middle = (lower * upper).sqrt()
            is_feasible = self._has_min_ssim(middle)
            lower = torch.where(is_feasible, middle, lower)
            upper = torch.where(is_feasible, upper, middle)
        return lower

    def _has_min_ssim(self, distances: Tensor) -> Tensor:
        return compute_ssim(self.real, self.render_images(distances)) >= self.min_ssim

    def shrink_to_min_ssim(self, distances: Tensor) -> Tensor:
        """Reduce `distances` until the reported SSIM of each image is at least `min_ssim`.

        The bisection is approximate, and rounding makes the SSIM non-monotonic in the distance.
        """
        distances = distances.clone()
        rows = list(range(len(distances)))
        while rows:
            real_pixels = to_pixels(self.real[rows])
            pixels = to_pixels(self.render_images(distances)[rows])
            ssims = map_in_threads(metrics.ssim, real_pixels, pixels)
            rows = [row for row, ssim in zip(rows, ssims, strict=True) if ssim < self.min_ssim]
            distances[rows] *= SHRINK_FACTOR
        return distances
