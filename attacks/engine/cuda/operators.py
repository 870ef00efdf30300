"""Fused operators on channels-last tensors. Importing this module needs Triton.

`eager_operators` documents those that it also has.
"""

from typing import Any

import torch
from torch import Tensor, nn

from attacks.engine.cuda import kernels

BLOCK = 1024
PLANE_TILE = {"ROWS": 28, "BLOCK": 512, "num_warps": 4}
MATRIX_TILE = {"ROWS": 128, "COLUMNS": 64, "DEPTH": 64, "num_warps": 4, "num_stages": 3}


def _launch_kernel(kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
    # Triton launches on the current device, which need not be the tensors'.
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **options)


def _launch_elementwise(kernel: Any, *tensors: Tensor | None, **options: Any) -> None:
    assert tensors[0] is not None
    count = tensors[0].numel()
    _launch_kernel(kernel, (_count_blocks(count),), *tensors, count, BLOCK=BLOCK, **options)


def _count_blocks(length: int, block_size: int = BLOCK) -> int:
    return -(-length // block_size)


def _to_channels_last(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.contiguous(memory_format=torch.channels_last)


def _allocate_tensor(like: Tensor, *shape: int) -> Tensor:
    return torch.empty(
        shape, dtype=like.dtype, device=like.device, memory_format=torch.channels_last
    )


class ReluChange(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, change: Tensor, offset: Tensor, minimum: Tensor) -> Tensor:
        output = _allocate_tensor(change, *change.shape)
        context.mask = torch.empty_like(output, dtype=torch.int8)
        inputs = map(_to_channels_last, (change, offset, minimum))
        _launch_elementwise(kernels.compute_relu_change, *inputs, output, context.mask)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return mask_gradient(gradient, context.mask), None, None


def mask_gradient(gradient: Tensor, mask: Tensor) -> Tensor:
    """Return `gradient` with zeros wherever `mask`, such as a ReLU's output, is zero."""
    output = _allocate_tensor(gradient, *gradient.shape)
    _launch_elementwise(kernels.mask_gradient, *map(_to_channels_last, (gradient, mask)), output)
    return output


def apply_max_pool(source: Tensor, offset: Tensor | None, window_size: int) -> Tensor:
    """Pool a `source` whose sides are even."""
    pooled: Tensor = _MaxPool.apply(source, offset, window_size)
    return pooled


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, source: Tensor, offset: Tensor | None, window_size: int) -> Tensor:
        batch_size, channels, height, width = source.shape
        output = _allocate_tensor(source, batch_size, channels, height // 2, width // 2)
        context.shape = source.shape
        context.argmax = torch.empty_like(output, dtype=torch.int8)
        context.constants = height, width, channels, window_size, BLOCK
        grid = batch_size * height // 2, _count_blocks(width // 2 * channels)
        tensors = *map(_to_channels_last, (source, offset)), output, context.argmax
        _launch_kernel(kernels.apply_max_pool, grid, *tensors, *context.constants)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        batch_size, channels, height, width = context.shape
        output = _allocate_tensor(gradient, *context.shape)
        grid = batch_size * height, _count_blocks(width * channels)
        tensors = _to_channels_last(gradient), context.argmax, output
        _launch_kernel(kernels.compute_max_pool_gradient, grid, *tensors, *context.constants)
        return output, None, None


def compute_plane_gradient(
    change: Tensor,
    weight: Tensor,
    threshold: float,
    smoothing: float,
    mean_slope: Tensor,
    slope_gap: Tensor,
    density: Tensor,
) -> tuple[Tensor, Tensor]:
    batch_size, channels, height, width = change.shape
    grid = (
        batch_size,
        _count_blocks(width * channels, PLANE_TILE["BLOCK"]),
        _count_blocks(height, PLANE_TILE["ROWS"]),
    )
    gradient = _allocate_tensor(change, *change.shape)
    max_uses = change.new_empty(grid, dtype=torch.float32)
    _launch_kernel(
        kernels.compute_plane_gradient,
        grid,
        _to_channels_last(change),
        weight.contiguous(),
        *map(_to_channels_last, (mean_slope, slope_gap, density)),
        gradient,
        max_uses,
        threshold,
        smoothing_scale=2 * smoothing / change[0].numel(),
        height=height,
        row_length=width * channels,
        channels=channels,
        SMOOTH=int(smoothing > 0),
        **PLANE_TILE,
    )
    return max_uses.amax((1, 2)), gradient


def add_bias_relu(values: Tensor, bias: Tensor, addend: Tensor | None) -> Tensor:
    """Return relu(values + bias + addend). It may overwrite `values`."""
    values = values.contiguous(memory_format=torch.channels_last)
    addend = _to_channels_last(addend)
    _launch_elementwise(kernels.add_bias_relu, values, bias, addend, CHANNELS=len(bias))
    return values


def is_pointwise(conv: nn.Conv2d) -> bool:
    """Return whether `convolve_pointwise` can compute `conv` and its input gradient."""
    is_aligned = conv.in_channels % 64 == conv.out_channels % 64 == 0
    return is_aligned and conv.kernel_size == conv.stride == (1, 1) and conv.groups == 1


def convolve_pointwise(
    source: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    addend: Tensor | None,
    gate: Tensor | None = None,
) -> Tensor:
    """Convolve 1 x 1 and add `addend`. Apply `bias` and a ReLU, or zero where `gate` <= 0."""
    batch_size, channels, height, width = source.shape
    output = _allocate_tensor(source, batch_size, len(weight), height, width)
    row_count = batch_size * height * width
    tile = MATRIX_TILE | ({"COLUMNS": 64} if len(weight) % MATRIX_TILE["COLUMNS"] else {})
    _launch_kernel(
        kernels.convolve_pointwise,
        (_count_blocks(row_count, tile["ROWS"]) * len(weight) // tile["COLUMNS"],),
        _to_channels_last(source),
        weight,
        bias,
        *map(_to_channels_last, (addend, gate)),
        output,
        row_count,
        input_channels=channels,
        output_channels=len(weight),
        **tile,
    )
    return output
