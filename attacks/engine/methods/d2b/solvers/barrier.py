"""The paper's optimiser, in float32: gradient sign steps against a barrier function."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from attacks.engine.devices import reshape_per_image
from attacks.engine.methods.d2b.constraints import PlaneConstraint
from attacks.engine.methods.d2b.solvers.base import Solver
from attacks.engine.search import BestCandidateSearch, run_search
from attacks.results import Progress
from attacks.specs.d2b import PROBE_STEPS, STEP_SEARCH_ROUNDS

POLYNOMIAL_WEIGHT = 1e5
POLYNOMIAL_DEGREE = 200
LINEAR_WEIGHT = 1e6
LINEAR_THRESHOLD = 0.95
# The polynomial's gradient overflows float32 slightly above this bound use.
OVERFLOW_USE = 1.4
# In grey levels. Eight bisections of the paper's 255 would never get below 0.5.
MAX_STEP_SIZE = 1.0
MAX_STALLED_STEPS = 200


class BarrierSolver(Solver):
    step_sizes: Tensor

    def solve(self, progress: Progress) -> Tensor:
        real = self.constraints.real
        if self.spec.step_size:
            self.step_sizes = real.new_full((len(real),), self.spec.step_size)
        else:
            self.step_sizes = self._search_step_sizes(progress)
        return run_search(BarrierSearch(self, self.step_sizes), self.spec.steps + 1, progress)

    def compute_details(self, images: Tensor) -> dict[str, Tensor]:
        return {"step_size": self.step_sizes}

    def _search_step_sizes(self, progress: Progress) -> Tensor:
        """Return half of each photo's largest step size that stays feasible for PROBE_STEPS."""
        low = self.constraints.real.new_zeros(len(self.constraints.real))
        high = low + MAX_STEP_SIZE
        for index in range(STEP_SEARCH_ROUNDS):
            middle = (low + high) / 2
            stage = f"Searching for the step size, round {index + 1} of {STEP_SEARCH_ROUNDS}"
            feasible = self.measure_max_use(middle, partial(_report_stage, progress, stage)) <= 1
            low = torch.where(feasible, middle, low)
            high = torch.where(feasible, high, middle)
        return torch.where(low > 0, low, high / 2) / 2

    def measure_max_use(self, step_sizes: Tensor, progress: Progress) -> Tensor:
        """Return each image's maximum bound use during PROBE_STEPS steps."""
        search = BarrierSearch(self, step_sizes)
        search.max_stalled_steps = torch.inf
        run_search(search, PROBE_STEPS, progress)
        return search.max_use


def _report_stage(progress: Progress, stage: str, *_: object) -> None:
    progress(stage, 0)


class BarrierSearch(BestCandidateSearch):
    def __init__(self, solver: Solver, step_sizes: Tensor) -> None:
        super().__init__(solver.constraints.real, MAX_STALLED_STEPS)
        self.spec = solver.spec
        self.classifier = solver.classifier
        self.goal = solver.goal
        self.constraints = solver.constraints
        self.images = self.constraints.real.clone()
        self.last_feasible_images = self.images.clone()
        self.step_sizes = step_sizes.clone()
        self.max_use = torch.zeros_like(step_sizes)

    def take_step(self) -> None:
        confidence, use, gradient = self._evaluate_images(self.images)
        feasible = use <= 1
        self.record_candidate(self.images, confidence.masked_fill(~feasible, -torch.inf))
        torch.maximum(self.max_use, use, out=self.max_use)
        fallback = self.last_feasible_images
        fallback.copy_(torch.where(reshape_per_image(feasible), self.images, fallback))
        overflowed = ~((use < OVERFLOW_USE) & gradient.isfinite().flatten(1).all(1))
        updated = self.images + reshape_per_image(self.step_sizes) * gradient.sign()
        updated.clamp_(0, 255)
        torch.where(reshape_per_image(overflowed), fallback, updated, out=self.images)
        self.step_sizes /= 1 + overflowed.float()

    def _evaluate_images(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each image's confidence, maximum bound use and objective gradient."""
        images = images.detach().requires_grad_()
        logits = self.classifier.plain_logits(images)
        objective = self.goal.compute_objective(logits).sum()
        planes = self.constraints.reference.compute_activations(images)
        max_uses = []
        for constraint, activations in zip(self.constraints.planes, planes, strict=True):
            use = constraint.compute_bound_use(activations)
            max_uses.append(use.detach().amax((1, 2, 3)))
            objective = objective - self._compute_barrier(use).sum()
            if self.spec.smoothing:
                roughness = compute_roughness(constraint, activations).sum()
                objective = objective - self.spec.smoothing * roughness
        (gradient,) = torch.autograd.grad(objective, images)
        confidence = self.goal.compute_confidence(logits.detach())
        return confidence, torch.stack(max_uses).amax(0), gradient

    def _compute_barrier(self, use: Tensor) -> Tensor:
        if self.spec.barrier == "linear":
            return LINEAR_WEIGHT * (use - LINEAR_THRESHOLD).relu()
        # Below 0.7 the power is under 1e-30, and subnormal numbers are very slow.
        return POLYNOMIAL_WEIGHT * F.hardtanh(use, 0.7, OVERFLOW_USE) ** POLYNOMIAL_DEGREE


def compute_roughness(constraint: PlaneConstraint, activations: Tensor) -> Tensor:
    """Return each image's unweighted smoothing loss."""
    normalised = constraint.bound.normalise_activations(activations)
    change = (normalised - constraint.normalised_real_activations).abs() / constraint.epsilon
    return (F.avg_pool2d(change, 3, stride=1, padding=1) - change).square().mean((1, 2, 3))
