"""The D²B attack: calibrate the bound, run a solver, and verify the 8-bit image."""

from typing import Any

import torch
from torch import Tensor

from attacks.engine.cache import compute_cache_key, load_or_compute
from attacks.engine.classifiers.classifier import Classifier
from attacks.engine.devices import disable_tf32, to_tensor
from attacks.engine.goals import Goal, build_goal
from attacks.engine.loop import Attack, AttackContext
from attacks.engine.methods.bim import BimAttack
from attacks.engine.methods.d2b.constraints import BatchConstraints
from attacks.engine.methods.d2b.solvers.barrier import BarrierSolver
from attacks.engine.methods.d2b.solvers.base import Solver
from attacks.engine.methods.d2b.solvers.baselines import ClippingSolver, TwoStepSolver
from attacks.engine.methods.d2b.solvers.fast import FastSolver
from attacks.engine.planes.bounds import BOUNDS, compute_plane_distances
from attacks.engine.planes.references import load_reference
from attacks.engine.planes.statistics import PlaneStatistics
from attacks.results import Progress, ignore_progress
from attacks.specs import BIM, D2B

SOLVERS: dict[str, type[Solver]] = {
    "fast": FastSolver,
    "barrier": BarrierSolver,
    "clipping": ClippingSolver,
    "two-step": TwoStepSolver,
}
# BIM4 reaches its ℓ∞ bound in 4 steps; after 20 its distances are within 5% of those after 200.
REFERENCE_ATTACK = BIM(strength=4, steps=20)


class D2bAttack(Attack[D2B]):
    cpu_batch_size = 4
    gpu_megabytes = 500

    def __init__(self, spec: D2B, classifier: Classifier, context: AttackContext) -> None:
        super().__init__(spec, classifier, context)
        context.progress(f"Loading {spec.reference}", 0)
        self.reference = load_reference(
            spec.reference, classifier.device, spec.plane_names, spec.reference_checkpoint
        )
        self.statistics = PlaneStatistics(
            self.reference, context.calibration_photos, context.cache_directory, context.progress
        )
        self.bounds = list(map(BOUNDS[spec.bound], self.statistics.distributions))

    def calibrate(self, progress: Progress) -> dict[str, Any]:
        spec = self.spec
        key = compute_cache_key(
            (spec.model, self.classifier.sha256, spec.goal, spec.top, REFERENCE_ATTACK.steps),
            [(photo.digest, photo.label, photo.target) for photo in self.context.sample_photos],
            self.context.seed,
            self.statistics.key,
            spec.bound,
        )
        bim4_distances = load_or_compute(
            self.context.cache_directory, key, lambda: self._measure_bim4_distances(progress)
        )["mean"]
        scale = bim4_distances if spec.scale == "BIM4" else torch.ones_like(bim4_distances)
        return {
            "reference": spec.reference,
            "reference_sha256": self.reference.weights.sha256,
            "planes": self.reference.plane_names,
            "epsilon": (scale * spec.strength / 100).tolist(),
            "bim4_distances": bim4_distances.tolist(),
            "statistics": "pooled by channel" if self.statistics.is_pooled else "for each neuron",
            "statistics_photos": self.statistics.photo_count,
            "statistics_hash": self.statistics.key,
        }

    def list_deviations(self) -> list[str]:
        if self.spec.solver == "fast":
            return ["the solver is whichreal's, which linearises the CDF in the smoothing loss"]
        return [] if self.spec.step_size else ["the step search covers 0 to 1 grey level"]

    def _measure_bim4_distances(self, progress: Progress) -> dict[str, Tensor]:
        """Return BIM4's distance on each plane, averaged over the sample photos."""
        bim = BimAttack(REFERENCE_ATTACK, self.classifier, self.context)
        sample_photos = self.context.sample_photos
        batch_size = self.choose_batch_size()
        distances = []
        for start in range(0, len(sample_photos), batch_size):
            progress("Scaling the bound to BIM4", start / len(sample_photos))
            photos = sample_photos[start : start + batch_size]
            real = to_tensor([photo.pixels for photo in photos], self.classifier.device)
            real_logits = self.classifier.compute_logits(real)
            goal = build_goal(photos, real_logits, self.spec, self.context.seed)
            images, _ = bim.perturb(real, goal, {}, ignore_progress)
            distances.append(compute_plane_distances(self.reference, self.bounds, real, images))
        return {"mean": torch.cat(distances).mean(0)}

    def build_solver(self, real: Tensor, goal: Goal, calibration: dict[str, Any]) -> Solver:
        epsilons = calibration["epsilon"]
        constraints = BatchConstraints(self.reference, self.bounds, epsilons, real)
        relative_bound = min(
            epsilon / distance
            for epsilon, distance in zip(epsilons, calibration["bim4_distances"], strict=True)
        )
        solver_class = SOLVERS[self.spec.solver]
        return solver_class(self.spec, self.classifier, goal, constraints, relative_bound)

    def perturb(
        self, real: Tensor, goal: Goal, calibration: dict[str, Any], progress: Progress
    ) -> tuple[Tensor, list[dict[str, Any]]]:
        solver = self.build_solver(real, goal, calibration)
        with disable_tf32():
            images = solver.solve(progress)
        if solver.is_bound_enforced:
            images, distances = solver.constraints.quantise_within_bound(images)
        else:
            images = images.round()
            distances = solver.constraints.compute_distances(images)
        use = (distances / solver.constraints.epsilons).amax(1)
        details = {"plane_distances": distances, "bound_use": use, "within_bound": use <= 1}
        details |= solver.compute_details(images)
        return images, [
            {"solver": self.spec.solver}
            | {name: values[index].tolist() for name, values in details.items()}
            for index in range(len(images))
        ]
