"""The default solver: Adam on the pixels, with a penalty whose weights control the bound use."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from attacks.engine.adam import Adam
from attacks.engine.devices import reshape_per_image
from attacks.engine.loop import confidence_gradient
from attacks.engine.methods.d2b.solvers.base import Solver
from attacks.engine.methods.d2b.solvers.penalty import Penalty
from attacks.engine.search import BestCandidateSearch, run_search
from attacks.results import Progress

# In grey levels, at a `relative_bound` of 1. A higher rate adds little confidence and lowers SSIM.
LEARNING_RATE = 3.0
LEARNING_RATE_EXPONENT = 0.75
WARM_UP_STEPS = 5
ADAM_BETAS = (0.8, 0.95)
# Damping keeps noise out of the pixels whose gradient is small.
ADAM_DAMPING = 0.3
# Neurons with a lower bound use are not penalised.
PENALTY_THRESHOLD = 0.7
INITIAL_PENALTY_WEIGHT = 0.01
# Limits the norm of the penalty's gradient, relative to the confidence's. Otherwise the noise of
# the steps raises the weights until the confidence no longer increases.
MAX_PENALTY_RATIO = 1.5
# Over many steps an unlimited weight would overflow, or become too small to recover in time.
PENALTY_WEIGHT_RANGE = (1e-7, 1e3)
# The weights track a maximum bound use that falls linearly over this fraction of the steps.
TARGET_DECAY_FRACTION = 0.8
INITIAL_TARGET_USE = 2.0
FINAL_TARGET_USE = 0.92
# From this fraction of the steps on, the rounded image is evaluated, as participants will see it.
ROUNDING_START_FRACTION = 0.7
# The margin covers the error of the bfloat16 estimate.
MAX_FEASIBLE_USE = 0.985

MAX_REPAIR_STEPS = 400
REPAIR_STEP_SIZE = 0.6
REPAIR_THRESHOLD = 0.88
REPAIR_TILE_SIZE = 32
SHRINK_START_STEP = 40
SHRINK_RATE = 0.05


class FastSolver(Solver):
    def solve(self, progress: Progress) -> Tensor:
        penalty = Penalty(self.constraints)
        images = run_search(PenaltySearch(self, penalty), self.spec.steps + 1, progress)
        # The repair has no fixed length, but still calls `progress` so that it can be cancelled.
        repair = RepairSearch(images, penalty)
        return run_search(repair, MAX_REPAIR_STEPS, lambda stage, _: progress(stage, 1))


class PenaltySearch(BestCandidateSearch):
    def __init__(self, solver: Solver, penalty: Penalty) -> None:
        real = solver.constraints.real
        super().__init__(real)
        self.spec = solver.spec
        self.classifier = solver.classifier
        self.goal = solver.goal
        self.penalty = penalty
        self.images = real.clone()
        self.optimiser = Adam(real, ADAM_BETAS, epsilon=1e-12, damping=ADAM_DAMPING)
        self.weights = real.new_full((len(real), len(penalty.constants)), INITIAL_PENALTY_WEIGHT)
        self.learning_rate = LEARNING_RATE * min(solver.relative_bound, 1) ** LEARNING_RATE_EXPONENT

    def take_step(self) -> None:
        fraction = self.step_index / self.spec.steps
        is_rounding = fraction >= ROUNDING_START_FRACTION
        rounded = self.images.round()
        evaluated = self.images.lerp(rounded, is_rounding.float())
        confidence, gradient = confidence_gradient(self.classifier, self.goal, evaluated)
        max_uses, penalty_gradient = self.penalty.compute_gradient(
            evaluated, self.weights, PENALTY_THRESHOLD, self.spec.smoothing
        )
        feasible = (max_uses.amax(1) <= MAX_FEASIBLE_USE) & is_rounding
        self.record_candidate(rounded, confidence.masked_fill(~feasible, -torch.inf))

        decay = (fraction / TARGET_DECAY_FRACTION).clamp(max=1)
        target_use = INITIAL_TARGET_USE + (FINAL_TARGET_USE - INITIAL_TARGET_USE) * decay
        max_penalty_norm = MAX_PENALTY_RATIO * _compute_norms(gradient)
        excess_ratio = (_compute_norms(penalty_gradient) / max_penalty_norm).clamp(min=1)
        growth = (max_uses - target_use).clamp(-0.1, 0.2).exp()
        self.weights *= growth / excess_ratio.sqrt()[:, None]
        self.weights.clamp_(*PENALTY_WEIGHT_RANGE)

        warm_up = ((self.step_index + 1) / WARM_UP_STEPS).clamp(max=1)
        learning_rate = self.learning_rate * warm_up * (1 + (math.pi * fraction).cos()) / 2
        gradient.addcdiv_(penalty_gradient, reshape_per_image(excess_ratio), value=-1)
        self.optimiser.apply_gradient(self.images, gradient, learning_rate)
        self.images.clamp_(0, 255)


class RepairSearch(BestCandidateSearch):
    """If rounding alone violates the bound, moves the pixels with the largest penalty gradient."""

    def __init__(self, images: Tensor, penalty: Penalty) -> None:
        super().__init__(images)
        self.penalty = penalty
        self.images = images.clone()
        self.weights = images.new_ones(len(images), len(penalty.constants))

    def take_step(self) -> None:
        rounded = self.images.round()
        max_uses, gradient = self.penalty.compute_gradient(rounded, self.weights, REPAIR_THRESHOLD)
        max_use = max_uses.amax(1)
        self.record_candidate(rounded, -max_use)
        self.finished |= max_use <= MAX_FEASIBLE_USE
        # Each tile is normalised separately, so that one step repairs many violations.
        tile_scales = F.max_pool2d(gradient.abs().amax(1, keepdim=True), REPAIR_TILE_SIZE)
        tile_scales = tile_scales.clamp(min=0.1 * tile_scales.amax((1, 2, 3), keepdim=True) + 1e-12)
        direction = gradient / F.interpolate(tile_scales, scale_factor=REPAIR_TILE_SIZE)
        self.images.sub_(direction, alpha=REPAIR_STEP_SIZE).clamp_(0, 255)
        # An inactive ReLU passes no gradient, but the real pixels are always feasible.
        proximity = F.max_pool2d(direction.abs().amax(1, keepdim=True), 7, stride=1, padding=3)
        shrink_rate = SHRINK_RATE * (self.step_index >= SHRINK_START_STEP)
        self.images.lerp_(self.penalty.real, shrink_rate * proximity)


def _compute_norms(gradient: Tensor) -> Tensor:
    return gradient.square().sum((1, 2, 3)).sqrt() + 1e-12
