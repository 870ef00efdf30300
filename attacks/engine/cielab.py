"""CIELAB as the colouriser takes it: lightness as (L - 50) / 100, and colours as ab / 110."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from skimage.color import rgb2lab, rgb2xyz, xyz_tristimulus_values
from torch import Tensor

from attacks.engine.batches import map_in_threads
from attacks.engine.devices import to_pixels

COLOUR_SCALE = 110
# The cube root of Y at L = 50, where the scaled lightness is 0.
_MID_GREY_ROOT = 66 / 116
# Below these values, CIELAB's cube and sRGB's gamma curve are linear.
_ROOT_THRESHOLD = 6 / 29
_GAMMA_THRESHOLD = 0.0031308


def convert_to_lab(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lightness (one channel) and the colours (two). This is not differentiable."""
    lab = torch.from_numpy(np.stack(map_in_threads(rgb2lab, to_pixels(images))))
    lab = lab.to(images.device, torch.float32).permute(0, 3, 1, 2)
    return (lab[:, :1] - 50) / 100, lab[:, 1:] / COLOUR_SCALE


def convert_to_rgb(lightness: Tensor, colours: Tensor) -> Tensor:
    """Return sRGB images in grey levels, clipped to the gamut. This is differentiable."""
    lab = torch.cat([lightness, colours], 1).permute(0, 2, 3, 1)
    roots_from_lab, rgb_from_xyz = _get_matrices(lab.device)
    roots = F.linear(lab, roots_from_lab) + _MID_GREY_ROOT
    # Each piecewise curve is the sum of its two clamped parts, so that no power has a base of 0.
    cubic_part = roots.clamp(min=_ROOT_THRESHOLD) ** 3
    xyz = cubic_part - 3 * _ROOT_THRESHOLD**2 * (_ROOT_THRESHOLD - roots).relu()
    linear_rgb = F.hardtanh(F.linear(xyz, rgb_from_xyz), 0, 1)
    clamped_rgb = F.threshold(linear_rgb, _GAMMA_THRESHOLD, _GAMMA_THRESHOLD)
    gamma_part = 1.055 * (clamped_rgb.log() / 2.4).exp() - 0.055
    rgb = gamma_part - 12.92 * (_GAMMA_THRESHOLD - linear_rgb).relu()
    return (255 * rgb).permute(0, 3, 1, 2)


@cache
def _get_matrices(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the matrices from scaled Lab to the cube roots of XYZ, and from XYZ to linear RGB.

    XYZ is relative to white. They are cached, because a CUDA graph cannot capture their upload.
    """
    roots_from_lab = torch.tensor(
        [
            [100 / 116, COLOUR_SCALE / 500, 0],
            [100 / 116, 0, 0],
            [100 / 116, 0, -COLOUR_SCALE / 200],
        ]
    )
    # The XYZ values of the three primaries are the columns of the forward matrix.
    xyz_from_rgb = rgb2xyz(np.eye(3)).T
    white = xyz_tristimulus_values(illuminant="D65", observer="2")
    rgb_from_xyz = torch.tensor(np.linalg.inv(xyz_from_rgb) * white).float()
    return roots_from_lab.to(device), rgb_from_xyz.to(device)
