"""Feature squeezing (Xu, Evans and Qi, 2018): removing detail changes an adversarial prediction."""

import numpy as np
import torch
from scipy.ndimage import median_filter
from skimage.restoration import denoise_nl_means
from torch import Tensor

from attacks.engine.batches import map_in_threads
from attacks.engine.classifiers.classifier import Classifier
from attacks.engine.devices import to_pixels, to_tensor
from attacks.images import Pixels


def reduce_bit_depth(pixels: Pixels) -> Pixels:
    """Round each channel to 5 bits."""
    squeezed: Pixels = (np.round(pixels / 255 * 31) / 31 * 255).round().astype(np.uint8)
    return squeezed


def apply_median_filter(pixels: Pixels) -> Pixels:
    squeezed: Pixels = median_filter(pixels, (2, 2, 1))
    return squeezed


def apply_non_local_means(pixels: Pixels) -> Pixels:
    denoised = denoise_nl_means(
        pixels / np.float32(255), patch_size=3, patch_distance=5, h=4 / 255, channel_axis=2
    )
    squeezed: Pixels = (255 * denoised).round().astype(np.uint8)
    return squeezed


def compute_scores(classifier: Classifier, images: Tensor, seed: int) -> Tensor:
    """Return one column: the largest ℓ1 change of the softmax under any of the three squeezers."""
    pixels = to_pixels(images)
    probabilities = classifier.compute_logits(images).softmax(1)
    squeezed_probabilities = []
    for squeeze in (reduce_bit_depth, apply_median_filter, apply_non_local_means):
        squeezed = to_tensor(map_in_threads(squeeze, pixels), images.device)
        squeezed_probabilities.append(classifier.compute_logits(squeezed).softmax(1))
    return (torch.stack(squeezed_probabilities) - probabilities).abs().sum(2).amax(0)[:, None]
