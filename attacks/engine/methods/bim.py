"""BIM: gradient sign steps on the confidence, inside an ℓ∞ ball around the real image."""

from typing import Any

from torch import Tensor

from attacks.engine.classifiers.classifier import Classifier
from attacks.engine.goals import Goal
from attacks.engine.loop import Attack, confidence_gradient
from attacks.engine.search import BestCandidateSearch, run_search
from attacks.results import Progress
from attacks.specs import BIM

MAX_STALLED_STEPS = 100


class BimAttack(Attack[BIM]):
    def list_deviations(self) -> list[str]:
        return ["the steps raise the confidence, and the most confident image is kept"]

    def perturb(
        self, real: Tensor, goal: Goal, calibration: dict[str, Any], progress: Progress
    ) -> tuple[Tensor, list[dict[str, Any]]]:
        search = BimSearch(self.classifier, real, goal, self.spec.grey_levels)
        # Each iteration scores the image of the previous one, so the last step needs one more.
        return run_search(search, self.spec.steps + 1, progress), [{} for _ in real]


class BimSearch(BestCandidateSearch):
    def __init__(self, classifier: Classifier, real: Tensor, goal: Goal, epsilon: int) -> None:
        super().__init__(real, MAX_STALLED_STEPS)
        self.classifier = classifier
        self.goal = goal
        self.step_size = epsilon / 4
        self.lower_bound = (real - epsilon).clamp(min=0)
        self.upper_bound = (real + epsilon).clamp(max=255)
        self.images = real.clone()

    def take_step(self) -> None:
        rounded = self.images.round()
        confidence, gradient = confidence_gradient(self.classifier, self.goal, rounded)
        self.record_candidate(rounded, confidence)
        self.images.add_(gradient.sign_(), alpha=self.step_size)
        self.images.clamp_(self.lower_bound, self.upper_bound)
