"""The cases that test_attacks.py runs for each built-in attack, with independent checks.

A check gets the spec, the real and the adversarial pixels, the `Result`, and what the attack's
decoder received for this photo, if it has one. It must not use the attack's code.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from skimage.color import rgb2lab
from skimage.metrics import structural_similarity

from tests.photos import SMALL_MODEL


def check_bim(spec, real, adversarial, result, decoder_inputs):
    assert np.abs(adversarial.astype(int) - real).max() == spec.grey_levels


def check_d2b(spec, real, adversarial, result, decoder_inputs):
    # test_d2b_bound.py recomputes `bound_use` independently.
    assert 0.5 < result.bound_use <= 1


def check_hot_cold(spec, real, adversarial, result, decoder_inputs):
    assert spec.strength <= structural_similarity(real, adversarial, channel_axis=2) < 1


def check_sparse(spec, real, adversarial, result, decoder_inputs):
    change = adversarial.astype(int) - real
    assert 0.9 < change.any(2).mean() / (spec.strength / 100) <= 1
    padded = np.pad(real / 255, [(1, 1), (1, 1), (0, 0)], "edge")
    horizontal_sd = np.std([padded[1:-1, shift : shift + 224] for shift in range(3)], axis=0)
    vertical_sd = np.std([padded[shift : shift + 224, 1:-1] for shift in range(3)], axis=0)
    sigma = np.sqrt(np.minimum(horizontal_sd, vertical_sd))
    assert (np.abs(change) <= spec.kappa * sigma * real + 1e-3).all()
    assert not ((change > 0).any(2) & (change < 0).any(2)).any(), "a pixel's channels share one λ"


def check_feature_space(spec, real, adversarial, result, decoder_inputs):
    adversarial_features, real_features = decoder_inputs
    ratios = [
        (statistic(adversarial_features, (1, 2)) + 1e-2) / (statistic(real_features, (1, 2)) + 1e-2)
        for statistic in (np.mean, np.std)
    ]
    assert 1.2 < np.exp(np.abs(np.log(ratios)).max()) <= spec.factor + 1e-3


def check_semantic(spec, real, adversarial, result, decoder_inputs):
    is_unclipped = ((adversarial > 0) & (adversarial < 255)).all(2)
    lab_change = np.abs(rgb2lab(adversarial) - rgb2lab(real))
    assert is_unclipped.mean() > 0.5
    assert lab_change[is_unclipped, 0].max() < 0.3
    assert lab_change[..., 1:].max() > 3


@dataclass(frozen=True, eq=False)
class AttackCase:
    """A setting that must succeed in `options["steps"]`. Its target is the second-ranked class."""

    name: str
    options: dict
    check_constraint: Callable


UNTARGETED = {"goal": "untargeted"}
# Each family needs a targeted and an untargeted case.
ATTACK_CASES = [
    AttackCase("BIM4", {"steps": 5}, check_bim),
    AttackCase("BIM2", {"steps": 5, **UNTARGETED}, check_bim),
    AttackCase("D2B30", {"steps": 5}, check_d2b),
    AttackCase("D2B31", {"steps": 6, "bound": "min-max", **UNTARGETED}, check_d2b),
    AttackCase(
        "D2B50", {"steps": 8, "reference": SMALL_MODEL, "planes": "layer1.1 layer2.0"}, check_d2b
    ),
    AttackCase("HC0.8", {"steps": 8}, check_hot_cold),
    AttackCase("HC0.5", {"steps": 8, "top": 1, **UNTARGETED}, check_hot_cold),
    AttackCase("Sparse", {"steps": 8}, check_sparse),
    AttackCase("Sparse10", {"steps": 8, "top": 1, **UNTARGETED}, check_sparse),
    AttackCase("FS1", {"steps": 7}, check_feature_space),
    AttackCase("FS2", {"steps": 8, "top": 1, **UNTARGETED}, check_feature_space),
    AttackCase("SM200", {"steps": 4}, check_semantic),
    AttackCase("SM150", {"steps": 7, **UNTARGETED}, check_semantic),
]
