"""The mean and SD of each channel of a feature map, and changing them."""

import logging
from functools import cache
from typing import Any

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

VARIANCE_EPSILON = 1e-5


def compute_channel_statistics(features: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and the SD of each image's channels, in float32."""
    variance, mean = torch.var_mean(features.float(), (2, 3), correction=0, keepdim=True)
    return mean, (variance + VARIANCE_EPSILON).sqrt()


def rescale_channels(features: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Return `features * scale + shift`, differentiably in the per-channel `scale` and `shift`."""
    if features.is_cuda or not has_batch_norm_kernel():
        return _apply_affine(features, scale, shift)
    rescaled: Tensor = _Rescale.apply(features, scale, shift)
    return rescaled


def _apply_affine(features: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return torch.addcmul(shift.to(features.dtype), features, scale.to(features.dtype))


class _Rescale(torch.autograd.Function):
    """Batch normalisation's CPU kernel computes both gradients in under half of autograd's time."""

    @staticmethod
    def forward(context: Any, features: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        context.features = features
        return _apply_affine(features, scale, shift)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        image_gradients = map(
            _compute_affine_gradients, gradient.split(1), context.features.split(1)
        )
        scale_gradient, shift_gradient = torch.stack(list(image_gradients), 1)[..., None, None]
        return None, scale_gradient, shift_gradient


def _compute_affine_gradients(gradient: Tensor, features: Tensor) -> Tensor:
    """Return one image's channel sums of `gradient * features` and of `gradient`, as two rows."""
    ones = gradient.new_ones(gradient.shape[1], dtype=torch.float32)
    _, scale_gradient, shift_gradient = torch.ops.aten.native_batch_norm_backward(
        gradient,
        features,
        weight=ones,
        running_mean=torch.zeros_like(ones),
        running_var=ones,
        save_mean=None,
        save_invstd=None,
        train=False,
        eps=0,
        output_mask=[False, True, True],
    )
    return torch.stack([scale_gradient, shift_gradient])


@cache
def has_batch_norm_kernel() -> bool:
    """Probe the private operator behind `_Rescale`, whose signature PyTorch may change."""
    features = torch.arange(12.0).view(1, 3, 2, 2)
    gradient = features.flip(1)
    expected = torch.cat([(gradient * features).sum((2, 3)), gradient.sum((2, 3))])
    try:
        torch.testing.assert_close(_compute_affine_gradients(gradient, features), expected)
    except Exception as error:  # A changed operator can raise an exception of any class.
        logger.warning("native_batch_norm_backward failed (%s). Using autograd instead.", error)
        return False
    return True
