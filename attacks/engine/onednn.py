"""Frozen CPU convolutions whose weights are reordered for oneDNN once, not at each call."""

import copy
import logging
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from attacks.engine.devices import select_compute_dtype

logger = logging.getLogger(__name__)

Network = TypeVar("Network", bound=nn.Module)
UNIT_STRIDE = [1, 1]


def build_optimised_copy(network: Network, device: torch.device) -> Network:
    """Return a frozen copy of `network` in the fastest dtype and memory layout for `device`."""
    optimised = copy.deepcopy(network).eval().requires_grad_(False)
    optimised.to(device, select_compute_dtype(device)).to(memory_format=torch.channels_last)
    if device.type == "cpu":
        pack_convolutions(optimised)
    return optimised


def pack_convolutions(model: nn.Module) -> None:
    """Replace each size-preserving `nn.Conv2d` by a `PackedConv`, if this PyTorch supports it."""
    for name, layer in list(model.named_modules()):
        if (
            type(layer) is nn.Conv2d
            and _is_size_preserving(layer)
            and _can_pack(layer.weight.dtype)
        ):
            model.set_submodule(name, PackedConv(layer))


def _is_size_preserving(conv: nn.Conv2d) -> bool:
    same_padding = tuple((side - 1) / 2 for side in conv.kernel_size)
    return (
        conv.stride == conv.dilation == (1, 1)
        and conv.groups == 1
        and conv.padding == same_padding
        and conv.padding_mode == "zeros"
    )


@cache
def _can_pack(dtype: torch.dtype) -> bool:
    """Compare `PackedConv` with `nn.Conv2d`, because it calls operators private to PyTorch."""
    if not torch.backends.mkldnn.is_available():
        return False
    with torch.random.fork_rng(devices=[]):
        conv = nn.Conv2d(4, 4, 3, padding=1, dtype=dtype).requires_grad_(False)
        images = torch.rand(1, 4, 5, 5, dtype=dtype)
    try:
        torch.testing.assert_close(PackedConv(conv)(images), conv(images), rtol=0, atol=0.05)
    except Exception as error:  # A removed operator, a new signature and a mismatch all differ.
        logger.warning(
            "The oneDNN operators of PyTorch %s cannot be used (%s: %.200s), so attacks on the "
            "CPU use nn.Conv2d and run slower.",
            torch.__version__,
            type(error).__name__,
            error,
        )
        return False
    return True


class PackedConv(nn.Module):
    """A size-preserving convolution. Its input gradient is another, with the kernel mirrored."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.weight = conv.weight
        self.bias = conv.bias
        self.padding = list(conv.padding)
        self.packed_input_shape = torch.Size()

    def forward(self, source: Tensor) -> Tensor:
        if source.shape != self.packed_input_shape:
            self.packed_input_shape = source.shape
            mirrored = self.weight.transpose(0, 1).flip(2, 3)
            self.kernel = self._pack_weight(self.weight)
            self.mirrored_kernel = self._pack_weight(
                mirrored.contiguous(memory_format=torch.channels_last)
            )
        output: Tensor = _PackedConvolution.apply(source, self)
        return output

    def _pack_weight(self, weight: Tensor) -> Any:
        batch_size, _, height, width = self.packed_input_shape
        input_shape = [batch_size, weight.shape[1], height, width]
        return torch.ops.mkldnn._reorder_convolution_weight(
            weight, self.padding, UNIT_STRIDE, UNIT_STRIDE, 1, input_shape
        )

    def apply_kernel(self, source: Tensor, kernel: Tensor, bias: Tensor | None) -> Any:
        source = source.contiguous(memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(
            source, kernel, bias, self.padding, UNIT_STRIDE, UNIT_STRIDE, 1, "none", [], ""
        )


class _PackedConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, source: Tensor, layer: PackedConv) -> Any:
        context.layer = layer
        return layer.apply_kernel(source, layer.kernel, layer.bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.layer.apply_kernel(gradient, context.layer.mirrored_kernel, None), None
