"""The base class of D²B's solvers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from attacks.engine.classifiers.classifier import Classifier
from attacks.engine.goals import Goal
from attacks.engine.methods.d2b.constraints import BatchConstraints
from attacks.results import Progress
from attacks.specs import D2B


@dataclass
class Solver(ABC):
    # If False, the images are only rounded, and `within_bound` records whether they are feasible.
    is_bound_enforced: ClassVar[bool] = True

    spec: D2B
    classifier: Classifier
    goal: Goal
    constraints: BatchConstraints
    # ε as a fraction of BIM4's distance, which scales the learning rate.
    relative_bound: float

    @abstractmethod
    def solve(self, progress: Progress) -> Tensor:
        """Return the best image found for each photo, not necessarily in whole grey levels."""

    def compute_details(self, images: Tensor) -> dict[str, Tensor]:
        """Return this solver's metrics, each with one value per image. Call it after `solve`."""
        return {}
