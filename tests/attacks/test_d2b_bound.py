"""The bound, checked on stored PNGs by float64 code that shares nothing with the solver."""

import io
import math

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors import safe_open
from scipy.special import ndtr
from torch.nn.functional import conv2d, max_pool2d

from attacks.engine.methods.d2b import constraints
from attacks.engine.methods.d2b.solvers.penalty import Penalty

pytestmark = pytest.mark.slow


def generate_vgg_planes(pixels):
    weights = safe_open(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"), "pt")
    normalised = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = torch.tensor(normalised).permute(2, 0, 1)
    for layer in (0, 2, 5, 7, 10, 12, 14):
        kernel = weights.get_tensor(f"features.{layer}.weight").double()
        bias = weights.get_tensor(f"features.{layer}.bias").double()
        x = conv2d(max_pool2d(x, 2) if layer in (5, 10) else x, kernel, bias, padding=1)
        if layer in (2, 7, 14):
            yield x.numpy()
        x = x.relu()


@pytest.fixture(scope="module")
def attack_first_photo(make_generator, photos):
    """Return a function that gives the first photo's result, and its independent bound use."""
    planes_by_photo = [generate_vgg_planes(photo.pixels) for photo in photos]
    real_planes = [np.stack(plane) for plane in zip(*planes_by_photo, strict=True)]

    def run_attack(name, **options):
        generator = make_generator(name, **options)
        (result,) = generator.run(photos[:1])
        planes = generate_vgg_planes(np.asarray(Image.open(io.BytesIO(result.png))))
        epsilons = generator.calibration["epsilon"]
        uses = []
        for real, adversarial, epsilon in zip(real_planes, planes, epsilons, strict=True):
            mean = real.mean((0, 2, 3))[:, None, None]
            sd = real.std((0, 2, 3))[:, None, None]
            change = ndtr((adversarial - mean) / sd) - ndtr((real[0] - mean) / sd)
            uses.append(np.abs(change).max() / epsilon)
        return result, max(uses)

    return run_attack


@pytest.mark.parametrize(
    ("name", "options"), [("D2B10", {}), ("D2B30", {"model": "resnet50.tv_in1k"})]
)
def test_fast_solver_succeeds_within_bound(attack_first_photo, name, options):
    result, use = attack_first_photo(name, steps=40, **options)
    assert 0.5 < use <= 1
    assert use == pytest.approx(result.bound_use, abs=1e-3)
    assert result.success


def test_barrier_solver_raises_confidence_within_bound(attack_first_photo):
    result, use = attack_first_photo("D2B30", steps=20, solver="barrier", step_size=0.05)
    assert 0.5 < use <= 1
    assert use == pytest.approx(result.bound_use, abs=1e-3)
    assert result.confidence > result.real_confidence + 3


@pytest.fixture
def _disable_penalty(monkeypatch):
    def compute_zero_gradient(self, images, weights, *_):
        return torch.zeros_like(weights), torch.zeros_like(images)

    monkeypatch.setattr(Penalty, "compute_gradient", compute_zero_gradient)


@pytest.mark.usefixtures("_disable_penalty")
def test_bound_is_violated_without_penalty_and_verification(attack_first_photo, monkeypatch):
    monkeypatch.setattr(constraints, "MAX_VERIFIED_USE", math.inf)
    result, use = attack_first_photo("D2B30", steps=20)
    assert use > 1.2
    assert result.details["within_bound"] is False


@pytest.mark.usefixtures("_disable_penalty")
def test_verification_enforces_bound_without_penalty(attack_first_photo):
    _, use = attack_first_photo("D2B30", steps=20)
    assert use <= 1
