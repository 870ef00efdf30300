"""A comparison of each fused operator with its PyTorch equivalent, made before any attack."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from attacks.engine import eager_operators
from attacks.engine.cuda import operators

# Relative to the norm. Rounding an output to bfloat16 accounts for about 0.002.
TOLERANCE = 0.01
# Large enough for several blocks, of which the last is partly filled.
SHAPE = (2, 64, 30, 10)

# An operator's name, its outputs, and PyTorch's in float32.
Comparison = tuple[str, Sequence[Tensor], Sequence[Tensor]]


def check_operators(device: torch.device, dtype: torch.dtype) -> None:
    """Raise if an operator fails to compile or run on `device`, or computes other values."""
    with torch.enable_grad():
        for name, actual, expected in _compare_operators(device, dtype):
            for fused, unfused in zip(actual, expected, strict=True):
                error = float((fused - unfused).norm() / unfused.norm())
                if not error <= TOLERANCE:
                    raise ArithmeticError(f"{name} has a relative error of {error:.2g}")


def _compare_operators(device: torch.device, dtype: torch.dtype) -> Iterator[Comparison]:
    generator = torch.Generator().manual_seed(0)

    def draw_tensor(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(device, dtype)

    source, offset, minimum, density = (draw_tensor(*SHAPE) for _ in range(4))
    exact = source.float()

    yield (
        "ReluChange",
        _differentiate_function(operators.ReluChange.apply, source, offset, minimum),
        _differentiate_function(eager_operators.ReluChange.apply, exact, offset, minimum),
    )
    for options in ((offset, 2), (None, 3)):
        yield (
            "apply_max_pool",
            _differentiate_function(operators.apply_max_pool, source, *options),
            _differentiate_function(eager_operators.apply_max_pool, exact, *options),
        )
    constants = [offset, minimum, density.abs()]
    exact_constants = [constant.float() for constant in constants]
    for weights, smoothing in (([0.5, 2], 0.0), ([0, 0], 10.0)):
        scalars = exact.new_tensor(weights), 0.7, smoothing
        yield (
            "compute_plane_gradient",
            operators.compute_plane_gradient(source, *scalars, *constants),
            eager_operators.compute_plane_gradient(exact, *scalars, *exact_constants),
        )

    weight = draw_tensor(128, 64, 1, 1) / 8
    bias = draw_tensor(128)
    product = F.conv2d(exact, weight.float())
    gate = draw_tensor(*product.shape).relu()
    rounded = product.to(dtype)
    yield "mask_gradient", [operators.mask_gradient(rounded, gate)], [product * (gate > 0)]
    for addend in (None, draw_tensor(*product.shape)):
        total = product if addend is None else product + addend
        activated = (total + bias.view(-1, 1, 1)).relu()
        yield "add_bias_relu", [operators.add_bias_relu(rounded.clone(), bias, addend)], [activated]
        yield (
            "convolve_pointwise",
            [
                operators.convolve_pointwise(source, weight, bias, addend),
                operators.convolve_pointwise(source, weight, None, addend, gate),
            ],
            [activated, total * (gate > 0)],
        )


def _differentiate_function(
    function: Callable[..., Tensor], source: Tensor, *arguments: Any
) -> list[Tensor]:
    """Return `function(source, *arguments)`, and the gradient of half its squared norm."""
    source = source.detach().requires_grad_()
    output = function(source, *arguments)
    return [output.detach(), *torch.autograd.grad(output, source, output.detach())]
