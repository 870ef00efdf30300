"""The model under attack. It takes grey levels, and resizes and normalises them itself."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from torch.nn.utils import fuse_conv_bn_eval

from attacks.engine.classifiers.normaliser import InputNormaliser
from attacks.engine.classifiers.torchvision_weights import TorchvisionWeights, is_torchvision_model
from attacks.engine.classifiers.weights import TimmWeights
from attacks.engine.cuda import load_operators
from attacks.engine.devices import select_compute_dtype, use_full_precision
from attacks.engine.onednn import build_optimised_copy
from attacks.engine.resnets import RESNET_CLASSES, is_standard_resnet


class Classifier:
    """Any `model` from normalised images of `input_size` to `class_count` logits.

    The constructor freezes `model` and moves it to `device`. `sha256` identifies a user's
    checkpoint, and is empty for published weights.
    """

    def __init__(
        self,
        model: nn.Module,
        normaliser: InputNormaliser,
        input_size: tuple[int, ...],
        class_count: int,
        device: torch.device,
        sha256: str = "",
    ) -> None:
        self.normaliser = normaliser
        self.input_size = input_size
        self.class_count = class_count
        self.device = device
        self.sha256 = sha256
        self.dtype = select_compute_dtype(device)
        self.exact = model.eval().requires_grad_(False).to(device)
        self.search_network = build_search_network(self.exact, device, input_size)

    def compute_search_logits(self, images: Tensor) -> Tensor:
        """Run the optimised copy of the model in `dtype`, differentiably, for an attack's steps."""
        logits: Tensor = self.search_network(self._preprocess_images(images).to(self.dtype))
        return logits.float()

    def plain_logits(self, images: Tensor) -> Tensor:
        """Run the unmodified model in float32, differentiably."""
        logits: Tensor = self.exact(self._preprocess_images(images))
        return logits

    def compute_logits(self, images: Tensor) -> Tensor:
        """Run the unmodified model without TF32 or gradients, for every reported value."""
        with use_full_precision():
            return self.plain_logits(images)

    def _preprocess_images(self, images: Tensor) -> Tensor:
        if images.shape[2:] != self.input_size:
            images = F.interpolate(images, self.input_size, mode="bilinear", antialias=True)
        return self.normaliser(images)


def load_classifier(model: str, device: torch.device, checkpoint: str = "") -> Classifier:
    """Load the timm or torchvision `model`, with its published weights or those of `checkpoint`."""
    weights_class = TorchvisionWeights if is_torchvision_model(model) else TimmWeights
    return _build_classifier(weights_class.from_name(model, checkpoint), device)


@lru_cache(maxsize=2)
def _build_classifier(
    weights: TimmWeights | TorchvisionWeights, device: torch.device
) -> Classifier:
    return Classifier(
        weights.build_model(),
        weights.build_normaliser(device),
        weights.input_size,
        weights.class_count,
        device,
        weights.sha256,
    )


def build_search_network(
    model: nn.Module, device: torch.device, input_size: tuple[int, ...]
) -> nn.Module:
    """Return the fastest copy of the frozen `model`. It takes `select_compute_dtype(device)`."""
    if (
        is_standard_resnet(model)
        and not any(side % 4 for side in input_size)
        and load_operators(device)
    ):
        from attacks.engine.cuda.resnet import FusedResNet  # Imports Triton.

        return FusedResNet(model, select_compute_dtype(device))
    if isinstance(model, RESNET_CLASSES):
        model = fold_batch_norms(model)
    return build_optimised_copy(model, device)


def fold_batch_norms(model: nn.Module) -> nn.Module:
    """Return a trace of `model` with each batch norm folded into the convolution before it."""
    traced = fx.symbolic_trace(model)
    layers = {
        node: traced.get_submodule(node.target)
        for node in traced.graph.nodes
        if node.op == "call_module"
    }
    for node, norm in layers.items():
        conv_node = node.args[0]
        conv = layers.get(conv_node)
        if type(norm) is nn.BatchNorm2d and type(conv) is nn.Conv2d and len(conv_node.users) == 1:
            traced.set_submodule(conv_node.target, fuse_conv_bn_eval(conv, norm))
            node.replace_all_uses_with(conv_node)
            traced.graph.erase_node(node)
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced
