import argparse

import pytest
import torch
from safetensors.torch import save_file

from attacks.engine.classifiers.weights import TimmWeights
from attacks.engine.planes.references import load_reference
from attacks.errors import AttackError
from tests.photos import SMALL_MODEL

CPU = torch.device("cpu")


@pytest.mark.slow
def test_madry_checkpoint_loads_with_its_normalisation(timm_model, tmp_path):
    state = {
        f"module.{prefix}.{key}": tensor
        for key, tensor in timm_model.state_dict().items()
        for prefix in ("model", "attacker.model")
    }
    state["module.normalizer.new_mean"] = torch.zeros(3, 1, 1)
    state["module.normalizer.new_std"] = torch.ones(3, 1, 1)
    torch.save({"model": state, "epoch": 90}, tmp_path / "robust.pt")
    unnormalised = load_reference(SMALL_MODEL, CPU, checkpoint=str(tmp_path / "robust.pt"))
    published = load_reference(SMALL_MODEL, CPU)
    images = 255 * torch.rand(1, 3, 224, 224)
    actual = unnormalised.compute_exact_activations(255 * published.normaliser(images))[-1]
    assert torch.allclose(actual, published.compute_exact_activations(images)[-1], atol=1e-3)
    assert len(unnormalised.weights.sha256) == 64


@pytest.mark.parametrize(
    "edit_state",
    [
        lambda state: state.pop("layer1.0.conv1.weight"),
        lambda state: state.update(extra=torch.ones(1)),
    ],
    ids=["missing", "unexpected"],
)
def test_checkpoint_with_wrong_keys_is_rejected(timm_model, tmp_path, edit_state):
    state = timm_model.state_dict()
    edit_state(state)
    save_file(state, tmp_path / "model.safetensors")
    with pytest.raises(AttackError, match="does not fit"):
        load_reference(SMALL_MODEL, CPU, checkpoint=str(tmp_path / "model.safetensors"))


def test_checkpoint_with_pickled_object_is_rejected(tmp_path):
    torch.save({"arguments": argparse.Namespace()}, tmp_path / "model.pt")
    with pytest.raises(AttackError, match="no plain weights"):
        load_reference(SMALL_MODEL, CPU, checkpoint=str(tmp_path / "model.pt"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("resnet51", "no pretrained model"),
        ("resnet50.nothing", "no pretrained model"),
        ("convnext_base.fb_in22k", "21841 classes"),
    ],
)
def test_unsupported_model_is_rejected_before_download(model, message):
    with pytest.raises(AttackError, match=message):
        TimmWeights.from_name(model)
