"""Semantic, or cAdv (Bhattad, Chong, Liang, Li and Forsyth, 2020): Adam on a colouriser's hints."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans, vq
from scipy.ndimage import gaussian_filter
from torch import Tensor

from attacks.engine import cielab
from attacks.engine.adam import Adam
from attacks.engine.batches import map_in_threads
from attacks.engine.classifiers.classifier import Classifier
from attacks.engine.goals import Goal
from attacks.engine.loop import Attack, AttackContext, own_randomness
from attacks.engine.networks import get_network_checkpoint
from attacks.engine.networks.colouriser import (
    FULL_WIDTH,
    HINTED,
    UNHINTED,
    build_empty_hints,
    build_hints,
    load_colouriser,
)
from attacks.engine.onednn import build_optimised_copy
from attacks.engine.search import Search, run_search
from attacks.results import Progress
from attacks.specs import Semantic

PUBLISHED_LEARNING_RATE = 1e-4
BLUR_SIGMA = 3
CLUSTER_COUNT = 8
HINTED_CLUSTER_COUNT = 4
HINT_COUNT = 50
# The colours are blurred, so a sample of this many pixels gives the same clusters as all of them.
CLUSTER_SAMPLE_SIZE = 3000


class SemanticAttack(Attack[Semantic]):
    cpu_batch_size = 4
    gpu_megabytes = 300

    def __init__(self, spec: Semantic, classifier: Classifier, context: AttackContext) -> None:
        super().__init__(spec, classifier, context)
        checkpoint = get_network_checkpoint("colouriser", spec.colouriser)
        self.colouriser_sha256 = checkpoint.sha256
        self.colouriser = build_optimised_copy(load_colouriser(checkpoint), classifier.device)

    def calibrate(self, progress: Progress) -> dict[str, Any]:
        return {"colouriser_sha256": self.colouriser_sha256}

    def list_deviations(self) -> list[str]:
        deviations = ["the steps raise the confidence, not the cross-entropy"]
        width = self.colouriser.width
        if width != FULL_WIDTH:
            deviations.append(f"the colouriser is {width} channels wide, not {FULL_WIDTH}")
        if self.spec.output == "change":
            deviations.append("the change in the colouriser's output is added to the photo")
        learning_rate = self.spec.learning_rate
        if learning_rate != PUBLISHED_LEARNING_RATE:
            deviations.append(f"the rate is {learning_rate:g}, not {PUBLISHED_LEARNING_RATE:g}")
        return deviations

    def perturb(
        self, real: Tensor, goal: Goal, calibration: dict[str, Any], progress: Progress
    ) -> tuple[Tensor, list[dict[str, Any]]]:
        lightness, colours = cielab.convert_to_lab(real)
        hints = self._build_initial_hints(real, lightness, colours)
        predicted_colours, _ = self.colouriser(lightness, hints)
        residual = colours - predicted_colours
        if self.spec.output == "plain":
            residual.zero_()
        search = HintSearch(self, goal, lightness, residual, hints)
        hints = run_search(search, self.spec.step_count, progress)
        return search.render_images(hints).round(), [{} for _ in real]

    def _build_initial_hints(self, real: Tensor, lightness: Tensor, colours: Tensor) -> Tensor:
        _, features = self.colouriser(lightness, build_empty_hints(lightness))
        log_probabilities = self.colouriser.model_class(features).float().log_softmax(1)
        entropy = -(log_probabilities.exp() * log_probabilities).sum(1, keepdim=True)
        masks = map_in_threads(
            _select_hint_pixels,
            colours.cpu().numpy(),
            F.interpolate(entropy, real.shape[2:]).cpu().numpy(),
            own_randomness(real, self.context.seed),
        )
        return build_hints(torch.tensor(np.stack(masks), device=real.device), colours)


class HintSearch(Search):
    """`result` holds the current hints. `residual` is added to the colouriser's output."""

    def __init__(
        self, attack: SemanticAttack, goal: Goal, lightness: Tensor, residual: Tensor, hints: Tensor
    ) -> None:
        super().__init__(hints)
        self.attack = attack
        self.goal = goal
        self.lightness = lightness
        self.residual = residual
        self.optimiser = Adam(hints)

    def render_images(self, hints: Tensor) -> Tensor:
        colours, _ = self.attack.colouriser(self.lightness, hints)
        return cielab.convert_to_rgb(self.lightness, colours + self.residual)

    def take_step(self) -> None:
        hints = self.result.detach().requires_grad_()
        logits = self.attack.classifier.compute_search_logits(self.render_images(hints))
        # Not the cross-entropy, whose gradient vanishes after success: SM1000 would equal SM100.
        (gradient,) = torch.autograd.grad(self.goal.compute_objective(logits).sum(), hints)
        self.optimiser.apply_gradient(self.result, gradient, self.attack.spec.learning_rate)
        self.result[:, :2].clamp_(-1, 1)
        self.result[:, 2].clamp_(UNHINTED, HINTED)


def _select_hint_pixels(
    colours: NDArray[np.float32], entropy: NDArray[np.float32], rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Return a mask of `HINT_COUNT` random pixels of the colour clusters with the least entropy.

    The hints fix the regions whose colour is predictable, so that the attack changes the rest.
    """
    pixels = gaussian_filter(colours, (0, BLUR_SIGMA, BLUR_SIGMA)).reshape(2, -1).T
    sample = rng.choice(pixels, CLUSTER_SAMPLE_SIZE)
    centres, _ = kmeans(sample, sample[:CLUSTER_COUNT])
    clusters, _ = vq(pixels, centres)
    mean_entropies = np.bincount(clusters, entropy.ravel()) / np.bincount(clusters).clip(min=1)
    hinted_clusters = mean_entropies.argsort()[:HINTED_CLUSTER_COUNT]
    candidate_indices = np.flatnonzero(np.isin(clusters, hinted_clusters))
    mask = np.zeros(entropy.shape, dtype=bool)
    mask.flat[rng.permutation(candidate_indices)[:HINT_COUNT]] = True
    return mask
