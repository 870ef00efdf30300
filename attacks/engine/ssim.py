"""SSIM of a batch on its device, for searching. Reported values come from `attacks.metrics`."""

import torch
from torch import Tensor

# scikit-image's defaults, for pixels from 0 to 255.
WINDOW_SIZE = 7
MEAN_CONSTANT = (0.01 * 255) ** 2
VARIANCE_CONSTANT = (0.03 * 255) ** 2
SAMPLE_CORRECTION = WINDOW_SIZE**2 / (WINDOW_SIZE**2 - 1)


def compute_ssim(real: Tensor, images: Tensor) -> Tensor:
    real_mean = _average_windows(real)
    mean = _average_windows(images)
    mean_product = real_mean * mean
    mean_squares = real_mean.square() + mean.square()
    covariance = SAMPLE_CORRECTION * (_average_windows(real * images) - mean_product)
    variances = SAMPLE_CORRECTION * (
        _average_windows(torch.addcmul(real.square(), images, images)) - mean_squares
    )
    luminance = (2 * mean_product + MEAN_CONSTANT) / (mean_squares + MEAN_CONSTANT)
    structure = (2 * covariance + VARIANCE_CONSTANT) / (variances + VARIANCE_CONSTANT)
    return (luminance * structure).mean((1, 2, 3))


def _average_windows(values: Tensor) -> Tensor:
    """Average by shifted sums, which are exact on integers and faster than pooling on the CPU."""
    for dimension in (2, 3):
        first, second, *remaining = values.unfold(dimension, WINDOW_SIZE, 1).unbind(-1)
        values = first + second
        for shifted in remaining:
            values += shifted
    return values.div_(WINDOW_SIZE**2)
