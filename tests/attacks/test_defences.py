from dataclasses import replace

import numpy as np
import pytest
import torch

from attacks.engine.defences import hu, squeezing
from attacks.engine.defences.defender import Defender, exceeds_rank_threshold
from attacks.errors import AttackError
from attacks.images import decode_png
from attacks.results import DefenceResult
from attacks.specs import MeasurementSpec
from attacks.specs.defences import parse_defence
from tests.photos import SMALL_MODEL, make_photo

SPEC = MeasurementSpec(model=SMALL_MODEL)


@pytest.fixture(scope="module")
def evaluate_defence(make_generator, device, photos, tmp_path_factory):
    """Return a function that evaluates two pairs of BIM1 under the named defence."""
    results = list(make_generator("BIM1", steps=25).run(photos))
    images = [decode_png(result.png) for result in results]
    targeted_photos = [
        replace(photo, label=result.label, target=result.target)
        for photo, result in zip(photos, results, strict=True)
    ]

    def evaluate(name, calibration_photos=()):
        defender = Defender(
            parse_defence(name),
            SPEC,
            calibration_photos,
            device=device,
            cache_directory=tmp_path_factory.mktemp("cache"),
        )
        return defender.evaluate_pairs(targeted_photos, images)

    return evaluate


def test_median_filter_takes_upper_median_of_four():
    pixels = np.array([[10, 200], [30, 90]], dtype=np.uint8)[..., None].repeat(3, 2)
    assert squeezing.apply_median_filter(pixels)[1, 1].tolist() == [90] * 3


def test_bit_depth_reduction_keeps_32_levels_over_full_range():
    levels = np.unique(squeezing.reduce_bit_depth(np.arange(256, dtype=np.uint8)))
    assert (len(levels), levels[0], levels[-1]) == (32, 0, 255)


def test_non_local_means_removes_noise():
    pixels = np.random.default_rng(0).integers(126, 131, (32, 32, 3), dtype=np.uint8)
    assert squeezing.apply_non_local_means(pixels).std() < pixels.std() / 3


@pytest.mark.parametrize(
    ("score_count", "rate", "photo_count"), [(1, 0.05, 20), (1, 0.05, 100), (2, 0.1, 40)]
)
def test_false_alarm_rate_holds_for_few_photos(score_count, rate, photo_count):
    for seed in range(10):
        scores = np.random.default_rng(seed).normal(size=(photo_count, score_count))
        flags = [
            exceeds_rank_threshold(row, np.delete(scores, index, 0), rate)
            for index, row in enumerate(scores)
        ]
        assert rate / 2 < np.mean(flags) <= rate


def test_score_tied_with_real_photos_is_not_flagged():
    assert not exceeds_rank_threshold(np.array([200.0]), np.full((99, 1), 200.0), 0.05)


def test_detector_rejects_too_few_calibration_photos():
    photos = [make_photo(index) for index in range(19)]
    with pytest.raises(AttackError, match=r"needs 20 photos .* has 19"):
        Defender(parse_defence("squeezing"), SPEC, photos, device="cpu")


@pytest.mark.slow
def test_squeezing_flags_weak_attack_but_not_real_photo(evaluate_defence):
    results = evaluate_defence("squeezing", [make_photo(index) for index in range(2, 22)])
    expected = DefenceResult(success=False, already_fooled=False, flagged=True, real_flagged=False)
    assert results == [expected] * 2


@pytest.mark.slow
def test_jpeg_defeats_weak_targeted_attack(evaluate_defence):
    results = evaluate_defence("jpeg")
    assert [(result.flagged, result.success) for result in results] == [(True, False)] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "expected_success"), [(SMALL_MODEL, True), ("mobilenetv2_100.ra_in1k", False)]
)
def test_weak_attack_transfers_only_to_attacked_model(evaluate_defence, model, expected_success):
    expected = DefenceResult(
        expected_success, already_fooled=False, flagged=None, real_flagged=None
    )
    assert evaluate_defence(f"transfer:{model}") == [expected] * 2


class LinearClassifier:
    """Class 0's logit is the first pixel. Every other logit is the sum of the next 4,000."""

    def compute_logits(self, images):
        pixels = images.flatten(1)
        pixel_sum = ((pixels[:, 1:4001] - 100) / 255).sum(1, keepdim=True)
        return torch.cat([pixels[:, :1].detach(), pixel_sum.expand(-1, 999)], 1)

    compute_search_logits = compute_logits


def test_hu_counts_steps_to_class_change_per_image(device):
    # A targeted step adds 4,000 × 0.005 = 20 to the logits, and the radius allows 120 in total.
    images = torch.full((4, 3, 40, 40), 100.0, device=device)
    images[:, 0, 0, 0] = torch.tensor([50, 90, 130, 8])
    scores = hu.compute_scores(LinearClassifier(), images, seed=0, include_c2u=True)
    assert scores[:3, 1].tolist() == [3, 5, hu.MAX_TARGETED_STEPS]
    assert scores[3, 2] == 1, "one untargeted step overcomes a small margin"
    assert scores[3, 0] > 0.01 > scores[2, 0], "noise changes only the prediction with a low margin"
    assert torch.equal(hu.compute_scores(LinearClassifier(), images[3:], seed=0)[0], scores[3, :2])
