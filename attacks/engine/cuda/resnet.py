"""A frozen plain ResNet whose biases, ReLUs and residual sums are fused into its convolutions.

Unfused, each of those is another pass over the activations in memory.
"""

import copy
from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from attacks.engine import resnets
from attacks.engine.cuda import operators


class FusedConvolution:
    """A convolution whose input is the output of a ReLU."""

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        assert conv.bias is not None
        self.weight = conv.weight.detach().to(dtype, memory_format=torch.channels_last)
        self.bias = conv.bias.detach().to(dtype)
        self.geometry: dict[str, Any] = {
            name: getattr(conv, name) for name in ("stride", "padding", "dilation", "groups")
        }
        self.is_pointwise = operators.is_pointwise(conv)
        if self.is_pointwise:
            self.transposed_weight = self.weight.transpose(0, 1).contiguous()

    def apply_weight(self, source: Tensor) -> Tensor:
        return F.conv2d(source, self.weight, **self.geometry)

    def compute_activations(self, source: Tensor, addend: Tensor | None = None) -> Tensor:
        """Return relu(convolution + bias + addend)."""
        if self.is_pointwise:
            return operators.convolve_pointwise(source, self.weight, self.bias, addend)
        return operators.add_bias_relu(self.apply_weight(source), self.bias, addend)

    def compute_input_gradient(self, gradient: Tensor, source: Tensor) -> Tensor:
        # A plain ResNet pads by half the kernel, so only the stride changes the size.
        remainders = [
            (side - 1) % stride
            for side, stride in zip(source.shape[2:], self.geometry["stride"], strict=True)
        ]
        return F.conv_transpose2d(gradient, self.weight, output_padding=remainders, **self.geometry)

    def propagate_gradient(
        self, gradient: Tensor, source: Tensor, addend: Tensor | None = None
    ) -> Tensor:
        """Return the gradient of `source` plus `addend`, masked by the ReLU before `source`."""
        if self.is_pointwise:
            weight = self.transposed_weight
            return operators.convolve_pointwise(gradient, weight, None, addend, gate=source)
        gradient = self.compute_input_gradient(gradient, source)
        if addend is not None:
            gradient += addend
        return operators.mask_gradient(gradient, source)


class FusedBlock:
    def __init__(self, block: nn.Module, dtype: torch.dtype) -> None:
        main_path, shortcut = resnets.fold_block(block)
        self.convs = [FusedConvolution(conv, dtype) for conv in main_path]
        self.shortcut = FusedConvolution(shortcut[0], dtype) if shortcut else None
        if self.shortcut:
            self.convs[-1].bias += self.shortcut.bias

    def compute_activations(self, source: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the block's output, and the input of each convolution."""
        sources = [source]
        for conv in self.convs[:-1]:
            sources.append(conv.compute_activations(sources[-1]))
        residual = self.shortcut.apply_weight(source) if self.shortcut else source
        return self.convs[-1].compute_activations(sources[-1], residual), sources

    def propagate_gradient(self, gradient: Tensor, sources: list[Tensor]) -> Tensor:
        """Map the gradient of this block's residual sum to that of the previous block's."""
        residual = gradient
        if self.shortcut:
            residual = self.shortcut.compute_input_gradient(gradient, sources[0])
        for conv, source in zip(self.convs[:0:-1], sources[:0:-1], strict=True):
            gradient = conv.propagate_gradient(gradient, source)
        return self.convs[0].propagate_gradient(gradient, sources[0], residual)


class _Blocks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, blocks: list[FusedBlock]) -> Tensor:
        saved = []
        for block in blocks:
            features, sources = block.compute_activations(features)
            if context.needs_input_grad[0]:
                saved += sources
        context.save_for_backward(*saved, features)
        context.blocks = blocks
        return features

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        *saved, output = context.saved_tensors
        gradient = operators.mask_gradient(gradient, output)
        for block in reversed(context.blocks):
            gradient = block.propagate_gradient(gradient, saved[-len(block.convs) :])
            del saved[-len(block.convs) :]
        return gradient, None


class FusedResNet(nn.Module):
    """The sides of its input must be multiples of 4."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        stem = FusedConvolution(resnets.fold_stem(model), dtype)
        self.stem_weight = _fold_pixels(F.pad(stem.weight, (1, 0, 1, 0)))
        self.stem_bias = stem.bias.view(-1, 1, 1)
        self.blocks = [
            FusedBlock(model.get_submodule(name), dtype)
            for name in chain(*resnets.list_block_names(model))
        ]
        self.head = copy.deepcopy(model.get_submodule("fc")).to(dtype)

    def forward(self, images: Tensor) -> Tensor:
        features = F.conv2d(_fold_pixels(F.pad(images, (4, 2, 4, 2))), self.stem_weight)
        # Pooling commutes with the bias and the ReLU, and leaves them a quarter of the values.
        features = (operators.apply_max_pool(features, None, 3) + self.stem_bias).relu_()
        logits: Tensor = self.head(_Blocks.apply(features, self.blocks).mean((2, 3)))
        return logits


def _fold_pixels(images: Tensor) -> Tensor:
    """Turn each 2 x 2 RGB pixels into 16 channels, of which 4 are zero.

    The stem's 7 x 7 convolution with stride 2 is then a 4 x 4 one that suits the tensor cores.
    """
    folded = F.pad(F.pixel_unshuffle(images, 2), (0, 0, 0, 0, 0, 4))
    return folded.contiguous(memory_format=torch.channels_last)
