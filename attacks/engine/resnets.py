"""The structure of plain ResNets, from timm or torchvision."""

from collections.abc import Iterable

import timm
import torchvision
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

RESNET_CLASSES = (timm.models.ResNet, torchvision.models.ResNet)
STANDARD_RESNET_LAYERS = (nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.Identity, nn.MaxPool2d)


def is_standard_resnet(model: nn.Module) -> bool:
    """Return whether `model` is a ResNet with a one-layer stem and only STANDARD_RESNET_LAYERS."""
    if not isinstance(model, RESNET_CLASSES) or isinstance(model.conv1, nn.Sequential):
        return False
    body = [
        module
        for name, module in model.named_modules()
        if name.startswith(("layer", "act", "maxpool"))
    ]
    layers = [module for module in body if not list(module.children())]
    return type(model.maxpool) is nn.MaxPool2d and all(
        type(layer) in STANDARD_RESNET_LAYERS for layer in layers
    )


def list_block_names(model: nn.Module) -> list[list[str]]:
    """List the blocks of each of the four stages, by names such as `layer2.3`."""
    return [
        [f"{stage}.{block}" for block, _ in model.get_submodule(stage).named_children()]
        for stage in ("layer1", "layer2", "layer3", "layer4")
    ]


def fold_stem(model: nn.Module) -> nn.Conv2d:
    return _fold_batch_norms([model.get_submodule("conv1"), model.get_submodule("bn1")])[0]


def fold_block(block: nn.Module) -> tuple[list[nn.Conv2d], list[nn.Conv2d]]:
    """Fold the batch norms. Return the convolutions of the main path and of the shortcut."""
    parts = dict(block.named_children())
    shortcut = _fold_batch_norms(parts.pop("downsample", nn.Identity()).children())
    return _fold_batch_norms(parts.values()), shortcut


def _fold_batch_norms(layers: Iterable[nn.Module]) -> list[nn.Conv2d]:
    layers = list(layers)
    convs = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
    norms = [layer for layer in layers if isinstance(layer, nn.BatchNorm2d)]
    return [fuse_conv_bn_eval(*pair) for pair in zip(convs, norms, strict=True)]
