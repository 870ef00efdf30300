from pathlib import PurePosixPath

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

from attacks.engine.classifiers.classifier import Classifier, fold_batch_norms, load_classifier
from attacks.engine.classifiers.normaliser import InputNormaliser
from attacks.engine.defences import hu
from attacks.engine.devices import to_tensor
from attacks.engine.goals import build_goal
from attacks.engine.loop import AttackContext
from attacks.engine.methods.bim import BimAttack
from attacks.errors import AttackError
from attacks.results import ignore_progress
from attacks.specs import BIM
from tests.photos import SMALL_MODEL

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def images(photos):
    return to_tensor([photo.pixels for photo in photos], CPU)


@pytest.fixture(scope="module")
def expected_logits(images):
    return load_classifier(SMALL_MODEL, CPU).compute_logits(images)


def test_any_module_with_any_class_count_can_be_attacked(photos, images, tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 10))
    normaliser = InputNormaliser(torch.full((3,), 0.5), torch.full((3,), 0.25), CPU)
    classifier = Classifier(model, normaliser, input_size=(32, 32), class_count=10, device=CPU)
    spec = BIM(strength=8, steps=5)
    goal = build_goal(photos, classifier.compute_logits(images), spec, seed=0)
    attack = BimAttack(spec, classifier, AttackContext(photos, photos, 0, tmp_path))
    adversarial, _ = attack.perturb(images, goal, {}, ignore_progress)
    assert classifier.compute_logits(adversarial).argmax(1).tolist() == goal.targets.tolist()
    assert goal.targets.tolist() != goal.labels.tolist()
    assert hu.compute_scores(classifier, images[..., :32, :32], seed=0).shape == (2, 2)


@pytest.mark.parametrize("architecture", ["resnet10t", "seresnet18"])
def test_folding_batch_norms_preserves_logits_and_source_model(architecture):
    torch.manual_seed(0)
    model = timm.create_model(architecture, zero_init_last=False)
    inputs = torch.randn(2, 3, 32, 32)
    model(inputs)  # In training mode, this gives the batch norms non-trivial statistics.
    expected = model.eval()(inputs)
    folded = fold_batch_norms(model)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in folded.modules())
    torch.testing.assert_close(folded(inputs), expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(model(inputs), expected)


def test_torchvision_name_loads_torchvision_weights(
    timm_model, images, expected_logits, tmp_path, monkeypatch
):
    # Fill torchvision's download cache with weights whose logits are known.
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    cache_directory = tmp_path / "hub" / "checkpoints"
    cache_directory.mkdir(parents=True)
    file_name = PurePosixPath(torchvision.models.ResNet18_Weights.IMAGENET1K_V1.url).name
    torch.save(timm_model.state_dict(), cache_directory / file_name)
    classifier = load_classifier("torchvision.resnet18", CPU)
    assert isinstance(classifier.exact, torchvision.models.ResNet)
    assert classifier.class_count == 1000
    torch.testing.assert_close(classifier.compute_logits(images), expected_logits)


@pytest.mark.parametrize(
    ("name", "model_options", "expected_side"),
    [
        ("squeezenet1_1", {}, 224),
        pytest.param(
            "torchvision.inception_v3", {"init_weights": False}, 299, marks=pytest.mark.slow
        ),
    ],
)
def test_torchvision_model_resizes_input_differentiably(
    name, model_options, expected_side, images, tmp_path
):
    model = torchvision.models.get_model(name.removeprefix("torchvision."), **model_options)
    torch.save(model.state_dict(), tmp_path / "model.pt")
    classifier = load_classifier(name, CPU, str(tmp_path / "model.pt"))
    input_sizes = []
    classifier.search_network.register_forward_pre_hook(
        lambda _, inputs: input_sizes.append(inputs[0].shape[2:])
    )
    inputs = images[:1].clone().requires_grad_()
    (gradient,) = torch.autograd.grad(classifier.compute_search_logits(inputs)[0, 0], inputs)
    assert gradient.shape == inputs.shape
    assert input_sizes == [(expected_side, expected_side)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("torchvision.resnet51", "no classifier 'resnet51'"),
        ("torchvision.resnet50.v3", "IMAGENET1K_V2"),
    ],
)
def test_load_classifier_rejects_unknown_torchvision_name(name, message):
    with pytest.raises(AttackError, match=message):
        load_classifier(name, CPU)


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "module.", "model.", "module.model."])
def test_robustbench_checkpoint_loads(timm_model, images, expected_logits, tmp_path, prefix):
    state = {prefix + key: tensor for key, tensor in timm_model.state_dict().items()}
    torch.save({"state_dict": state}, tmp_path / "model.pt")
    classifier = load_classifier(SMALL_MODEL, CPU, str(tmp_path / "model.pt"))
    torch.testing.assert_close(classifier.compute_logits(images), expected_logits)


@pytest.mark.slow
def test_checkpoint_normalisation_does_not_change_pixel_bound(
    timm_model, make_generator, photos, tmp_path
):
    state = {f"model.{key}": tensor for key, tensor in timm_model.state_dict().items()}
    state |= {"normalize.mean": torch.zeros(1, 3, 1, 1), "normalize.std": torch.ones(1, 3, 1, 1)}
    path = tmp_path / "model.safetensors"
    save_file(state, path)
    unnormalised, default = (
        next(make_generator("BIM4", steps=5, checkpoint=checkpoint).run(photos[:1]))
        for checkpoint in (str(path), "")
    )
    assert unnormalised.linf == default.linf == 10
    assert unnormalised.real_confidence != pytest.approx(default.real_confidence, abs=0.1)
