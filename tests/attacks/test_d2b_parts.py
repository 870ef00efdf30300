"""D²B's reference models, statistics, bounds and penalty."""

import numpy as np
import pytest
import timm
import torch

from attacks.engine.devices import to_tensor
from attacks.engine.methods.d2b.constraints import BatchConstraints
from attacks.engine.methods.d2b.solvers.barrier import compute_roughness
from attacks.engine.methods.d2b.solvers.penalty import Penalty
from attacks.engine.planes import statistics
from attacks.engine.planes.bounds import QuantileBound
from attacks.engine.planes.normality import rank_planes
from attacks.engine.planes.references import load_reference
from attacks.engine.planes.statistics import Distribution, PlaneStatistics
from attacks.errors import AttackError
from attacks.results import ignore_progress
from tests.photos import SMALL_MODEL, make_photo

CPU = torch.device("cpu")


@pytest.mark.slow
@pytest.mark.parametrize("reference", ["vgg16.tv_in1k", SMALL_MODEL])
@pytest.mark.parametrize(("weight", "smoothing"), [(1, 0), (0, 10)], ids=["bound", "smoothing"])
def test_penalty_gradient_matches_autograd(make_generator, photos, reference, weight, smoothing):
    generator = make_generator("D2B30", reference=reference)
    attack = generator.attack
    real = to_tensor([photos[0].pixels], generator.device)
    epsilons = generator.calibration["epsilon"]
    constraints = BatchConstraints(attack.reference, attack.bounds, epsilons, real)
    noise = 4 * torch.randn(real.shape, generator=torch.Generator().manual_seed(0))
    images = (real + noise.to(real)).requires_grad_()
    planes = attack.reference.compute_activations(images)
    loss = 0
    expected_uses = []
    for constraint, activations in zip(constraints.planes, planes, strict=True):
        use = constraint.compute_bound_use(activations)
        expected_uses.append(use.max().item())
        loss += weight * (use - 0.7).relu().square().sum()
        loss += smoothing * compute_roughness(constraint, activations).sum()
    (expected,) = torch.autograd.grad(loss, images)

    max_uses, actual = Penalty(constraints).compute_gradient(
        images.detach(), real.new_full((1, 3), weight), 0.7, smoothing
    )
    assert max_uses[0].tolist() == pytest.approx(expected_uses, rel=0.05)
    assert torch.cosine_similarity(actual.flatten(), expected.flatten(), dim=0) > 0.95
    assert float(actual.norm() / expected.norm()) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("model", "last_relu"),
    [(SMALL_MODEL, "act2"), pytest.param("resnet50.tv_in1k", "act3", marks=pytest.mark.slow)],
)
def test_resnet_plane_is_residual_sum_before_relu(photos, model, last_relu):
    reference = load_reference(model, CPU, ("layer2.0",))
    network = timm.create_model(model, pretrained=True).eval().requires_grad_(False)
    relu_inputs = []
    relu = network.get_submodule(f"layer2.0.{last_relu}")
    relu.register_forward_pre_hook(lambda _, inputs: relu_inputs.append(inputs[0].clone()))
    real = to_tensor([photos[0].pixels], CPU)
    network(reference.normaliser(real))
    (expected,) = relu_inputs
    assert expected.min() < 0
    assert torch.allclose(reference.compute_exact_activations(real)[0], expected, atol=1e-3)


def test_inverse_margins_are_finite_in_distribution_tails():
    bound = QuantileBound(Distribution(*torch.tensor([0.0, 1, 1])))
    upper, lower = bound.compute_inverse_margins(torch.tensor([-40.0, 0, 40]), 0.3)
    assert upper.tolist() == pytest.approx([1 / 39.4756, 1 / 0.8416, 0], rel=1e-3)
    assert lower.tolist() == pytest.approx(upper.flip(0).tolist())


def test_statistics_are_cached_and_per_neuron_from_min_photo_count(tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "MIN_PHOTOS_FOR_NEURON_STATISTICS", 3)
    reference = load_reference(SMALL_MODEL, CPU, ("layer1.0",))
    photos = [make_photo(index) for index in range(3)]
    images = to_tensor([photo.pixels for photo in photos], CPU)
    (activations,) = reference.compute_exact_activations(images)
    (actual,) = PlaneStatistics(reference, photos, tmp_path, ignore_progress).distributions
    assert torch.allclose(actual.sd, activations.std(0, correction=0), atol=1e-4)
    assert torch.allclose(actual.span, activations.amax(0) - activations.amin(0), atol=1e-4)

    stages = []
    PlaneStatistics(reference, photos[::-1], tmp_path, lambda stage, _: stages.append(stage))
    assert stages == []
    assert PlaneStatistics(reference, photos[:2], tmp_path, ignore_progress).is_pooled


@pytest.mark.slow
def test_epsilon_is_relative_to_bim4_or_absolute(make_generator):
    relative = make_generator("D2B30").calibration
    assert relative["epsilon"] == pytest.approx(0.3 * np.array(relative["bim4_distances"]))
    assert min(relative["bim4_distances"]) > 0.5
    absolute = make_generator("D2B5", scale="absolute").calibration
    assert absolute["epsilon"] == pytest.approx([0.05] * 3)


@pytest.mark.slow
def test_rank_planes_sorts_by_ks_distance():
    fits = rank_planes(SMALL_MODEL, [make_photo(index) for index in range(20)], device="cpu")
    assert len(fits) == 8
    assert np.diff([fit.ks_distance for fit in fits]).min() >= 0
    assert 0 < fits[0].ks_distance < 0.3


@pytest.mark.parametrize(
    ("model", "plane_names", "message"),
    [
        ("vgg16.tv_in1k", ("conv9_9",), "no plane 'conv9_9'"),
        ("mobilenetv2_100.ra_in1k", (), "cannot be a reference"),
    ],
)
def test_load_reference_rejects_unknown_plane_and_unsupported_model(model, plane_names, message):
    with pytest.raises(AttackError, match=message):
        load_reference(model, CPU, plane_names)
