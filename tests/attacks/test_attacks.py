"""The requirements that every built-in attack must meet, for each case in attack_cases.py."""

import copy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity

from attacks.engine.generator import Generator
from attacks.images import decode_png
from attacks.specs import parse_setting
from attacks.specs.registry import BUILT_IN_SPECS
from tests.attacks.attack_cases import ATTACK_CASES
from tests.photos import make_photo

pytestmark = pytest.mark.slow

# The top class of these photos has a small margin, so that weak attacks succeed too.
PHOTO_INDICES = (0, 4)
MIN_CONFIDENCE_GAIN = 3
TARGETED_CASES = {
    parse_setting(case.name).family: case
    for case in reversed(ATTACK_CASES)
    if "goal" not in case.options
}
for_every_case = pytest.mark.parametrize("case", ATTACK_CASES, ids=lambda case: case.name)
# A family's other cases run the same search, so the tests that repeat the attack skip them.
for_every_family = pytest.mark.parametrize("case", TARGETED_CASES.values(), ids=TARGETED_CASES)


@dataclass
class AttackRun:
    generator: Generator
    # The copies that the attack received.
    photos: list
    results: list
    # For each photo: the decoder's inputs, if the attack has a decoder.
    decoder_inputs: list


def compute_logits(timm_model, pixels):
    config = timm_model.pretrained_cfg
    inputs = torch.tensor((pixels / 255 - config["mean"]) / config["std"]).float()
    return timm_model(inputs.permute(2, 0, 1)[None])[0].numpy()


@pytest.fixture(scope="module")
def targeted_photos(timm_model):
    """Return photos whose target is their second-ranked class, which a few steps can reach."""
    return [
        replace(photo, target=int(compute_logits(timm_model, photo.pixels).argsort()[-2]))
        for photo in map(make_photo, PHOTO_INDICES)
    ]


@pytest.fixture(scope="module")
def run_attack(make_generator, targeted_photos):
    """Return a function that runs a case on both photos, once for all tests."""

    @cache
    def run(case):
        generator = make_generator(case.name, **case.options)
        batches = []
        if hasattr(generator.attack, "decoder"):
            generator.attack.decoder.register_forward_pre_hook(
                lambda _, inputs: batches.append(inputs[0].cpu().numpy())
            )
        photos = copy.deepcopy(targeted_photos)
        results = list(generator.run(photos))
        decoder_inputs = [[batch[index] for batch in batches] for index in range(len(photos))]
        return AttackRun(generator, photos, results, decoder_inputs)

    return run


def test_cases_cover_every_family_with_both_goals():
    specs = [parse_setting(case.name, **case.options) for case in ATTACK_CASES]
    assert {(type(spec), spec.goal) for spec in specs} == {
        (spec_class, goal) for spec_class in BUILT_IN_SPECS for goal in ("targeted", "untargeted")
    }


@for_every_case
def test_attack_succeeds(run_attack, case):
    for result in run_attack(case).results:
        assert not result.already_fooled
        assert result.success
        assert result.confidence > result.real_confidence + MIN_CONFIDENCE_GAIN


@for_every_case
def test_attack_meets_its_constraint(run_attack, case):
    run = run_attack(case)
    for photo, result, inputs in zip(run.photos, run.results, run.decoder_inputs, strict=True):
        adversarial = decode_png(result.png)
        case.check_constraint(run.generator.spec, photo.pixels, adversarial, result, inputs)


@for_every_case
def test_unchanged_image_fails_goal_and_constraint_check(run_attack, case, monkeypatch):
    run = run_attack(case)
    monkeypatch.setattr(
        run.generator.attack, "perturb", lambda real, *_: (real, [{"bound_use": 0}])
    )
    (result,) = run.generator.run(run.photos[:1])
    assert not result.success
    pixels = run.photos[0].pixels
    real_inputs = run.decoder_inputs[0][1:] * 2
    with pytest.raises(AssertionError):
        case.check_constraint(run.generator.spec, pixels, pixels, result, real_inputs)


@for_every_case
def test_attack_leaves_photos_and_classifier_unchanged(
    run_attack, case, targeted_photos, timm_model
):
    run = run_attack(case)
    for actual, expected in zip(run.photos, targeted_photos, strict=True):
        assert np.array_equal(actual.pixels, expected.pixels)
    model = run.generator.classifier.exact
    assert not any(layer.training for layer in model.modules())
    expected_state = timm_model.state_dict()
    for key, tensor in model.state_dict().items():
        assert torch.equal(tensor.cpu(), expected_state[key])


@for_every_case
def test_result_is_measured_on_png(run_attack, case, timm_model):
    run = run_attack(case)
    top = run.generator.spec.top
    for photo, result in zip(run.photos, run.results, strict=True):
        adversarial = decode_png(result.png)
        logits = compute_logits(timm_model, adversarial)
        if result.target is None:
            confidence = np.sort(np.delete(logits, result.label))[-top] - logits[result.label]
            assert result.label not in np.argsort(logits)[-top:]
        else:
            confidence = logits[result.target] - np.delete(logits, result.target).max()
            assert logits.argmax() == result.target == photo.target
        assert result.confidence == pytest.approx(confidence, abs=0.01)
        assert result.ssim == structural_similarity(photo.pixels, adversarial, channel_axis=2)
        change = adversarial.astype(int) - photo.pixels
        assert result.l2 == pytest.approx(np.sqrt((change**2).sum()))
        assert result.linf == np.abs(change).max()


@for_every_family
def test_png_does_not_depend_on_other_photo_in_batch(run_attack, case):
    run = run_attack(case)
    inverted_photo = replace(run.photos[1], pixels=255 - run.photos[1].pixels)
    assert next(run.generator.run([run.photos[0], inverted_photo])).png == run.results[0].png


@for_every_family
def test_distance_does_not_depend_on_batch_size(run_attack, case):
    # Kernels round differently for each batch size, so single pixels may differ.
    run = run_attack(case)
    assert next(run.generator.run(run.photos[1:])).l2 == pytest.approx(run.results[1].l2, rel=0.15)
