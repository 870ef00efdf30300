"""Helpers of the benchmarks that run D²B's solvers directly."""

from collections.abc import Sequence
from statistics import fmean

from attacks.engine.generator import Generator
from attacks.engine.goals import build_goal
from attacks.engine.methods.d2b.attack import D2bAttack
from attacks.engine.methods.d2b.solvers.base import Solver
from attacks.images import Photo
from attacks.results import Result


def build_solver(generator: Generator, photos: Sequence[Photo]) -> Solver:
    """Return the solver that a D²B `generator` would run on `photos` as one batch."""
    assert isinstance(generator.attack, D2bAttack)
    real = generator.measurer.stack_photos(photos)
    goal = build_goal(photos, generator.classifier.compute_logits(real), generator.spec, seed=0)
    return generator.attack.build_solver(real, goal, generator.calibration)


def average_results(results: Sequence[Result]) -> dict[str, float]:
    return {
        "success": fmean(result.success for result in results),
        "confidence": fmean(result.confidence for result in results),
        "SSIM": fmean(result.ssim for result in results),
    }
