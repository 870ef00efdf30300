"""Detecting differences between a supplied image and its real image that are not the attack."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from attacks import alignment
from attacks.alignment import Floats
from attacks.images import SHORT_SIDE, SIZE, ExactImage, Pixels, convert_pixels, is_nearly_equal

# Published D²B pairs correlate at 0.66 or more. Strong noise on a smooth photo correlates less,
# but keeps the slope.
MIN_CORRELATION = 0.5
MIN_SLOPE = 0.5
# A change of colours can move the peak along a straight edge, where the correlation stays high.
OFF_PEAK_CORRELATION = 0.85
# From this peak correlation on, an offset is the only possible misalignment.
CERTAIN_CORRELATION = 0.95
DOMINANT_EDGE_RATIO = 2.5
# An explanation fits much better if it leaves less than this fraction of the error.
MAX_ERROR_RATIO = 0.5
# The correlation of thumbnails from which two images show the same photo. Other photos stay below
# 0.6 under every crop, and the usual crops of the same photo reach 0.95.
MIN_SIMILARITY = 0.7
# Stricter, because the best of thousands of photos may be similar by chance.
MIN_SWAP_SIMILARITY = 0.9
CROP_FRACTIONS = (0.96, 0.92, SIZE / SHORT_SIDE, 0.82, 0.75)
# Of the mean quantisation step: JPEG quality 95 passes beside 100 or 90, and 90 not beside 100.
MAX_QUANTISATION_DIFFERENCE = 6
# In grey levels. Red and blue are too alike to be told apart in a nearly grey photo.
MIN_COLOUR_ERROR = 3
# In grey levels. Unrelated photos differ by more.
MAX_COLOUR_ERROR = 25
MAX_EXCHANGED_COLOUR_RATIO = 1 / 3
# Of the largest and of the mean distance. The mean needs the wider margin, because a strong attack
# clips saturated colours and so comes closer to the paler version, whichever it started from.
MAX_VERSION_DISTANCE_RATIOS = np.array([0.92, 0.75])

ORIENTATIONS: dict[str, Callable[[Pixels], Pixels]] = {
    "mirrored": np.fliplr,
    "flipped upside down": np.flipud,
    "rotated by 180°": lambda pixels: np.rot90(pixels, 2),
    "rotated by 90° to the right": np.rot90,
    "rotated by 90° to the left": lambda pixels: np.rot90(pixels, -1),
    "transposed": lambda pixels: pixels.swapaxes(0, 1),
}


def find_encoding_difference(image: ExactImage, real: ExactImage, ignore_profile: bool) -> str:
    """Describe how the files differ in size, compression or colour profile, or return ""."""
    if image.size != real.size:
        template = "the image is {} x {} while its real image is {} x {}"
        return template.format(*image.size, *real.size)
    if image.lossy_format != real.lossy_format:
        image_format = f"a {image.lossy_format}" if image.lossy_format else "lossless"
        real_format = f"a {real.lossy_format}" if real.lossy_format else "lossless"
        return f"the image is {image_format} while its real image is {real_format}"
    difference = image.quantisation_step - real.quantisation_step
    if abs(difference) > MAX_QUANTISATION_DIFFERENCE:
        comparison = "lower" if difference > 0 else "higher"
        return f"the image has a {comparison} JPEG quality than its real image"
    if ignore_profile or image.srgb_transform in (None, real.srgb_transform) or image.is_srgb:
        return ""
    if is_nearly_equal(convert_pixels(image.pixels, real.srgb_transform), image.srgb_pixels):
        return ""
    return "the image has another colour profile than its real image"


class ColourVersionChooser:
    """Finds which of two colour versions of its real images a setting's attack started from."""

    def __init__(self) -> None:
        # One row for each version: the sums, over the pairs, of the largest and the mean distance.
        self._distances = np.zeros((2, 2))

    def add_pair(self, adversarial: Pixels, default: Pixels, alternative: Pixels) -> Pixels:
        """Return the version that is closer to `adversarial` on average."""
        differences = np.abs(np.stack([default, alternative]).astype(np.int16) - adversarial)
        means = differences.mean(axis=(1, 2, 3))
        self._distances += np.column_stack([differences.max(axis=(1, 2, 3)), means])
        return alternative if means[1] < means[0] else default

    def is_alternative_closer(self) -> bool:
        default, alternative = self._distances
        return bool((alternative < MAX_VERSION_DISTANCE_RATIOS * default).any())


@dataclass
class Mismatches:
    """The images that do not match their reference image. Every key is a photo name."""

    causes: dict[str, str] = field(default_factory=dict)
    # One signature or a stack of them, for each image that may show another photo.
    signatures: dict[str, Floats] = field(default_factory=dict)
    reference_signatures: dict[str, Floats] = field(default_factory=dict)

    def find_swaps(self) -> Iterator[tuple[str, str]]:
        """Yield each name whose image fits another reference much better, with that one's name."""
        names = list(self.reference_signatures)
        matrix = np.array(list(self.reference_signatures.values()))
        for name, signature in self.signatures.items():
            similarities = (np.atleast_2d(signature) @ matrix.T).max(axis=0)
            best = similarities.max()
            baseline = np.max(signature @ self.reference_signatures[name])
            if best >= MIN_SWAP_SIMILARITY and _is_much_better_fit(best, baseline):
                yield name, names[similarities.argmax()]


class ContentChecker:
    """Compares one setting's `images` with their real images, and `real_images` with the photos."""

    def __init__(self) -> None:
        self.images = Mismatches()
        self.real_images = Mismatches()
        self._colour_errors: dict[str, tuple[float, float]] = {}

    def add_pair(self, name: str, real: Pixels, adversarial: Pixels) -> None:
        self.images.reference_signatures[name] = alignment.compute_signature(real)
        if cause := _find_misalignment(real, adversarial):
            self.images.causes[name] = f"the two images are not aligned: {cause}"
            self.images.signatures[name] = alignment.compute_signature(adversarial)
        else:
            self._colour_errors[name] = alignment.compute_colour_errors(real, adversarial)

    def add_real_image(self, name: str, photo: Pixels, real: Pixels) -> None:
        self.real_images.reference_signatures[name] = alignment.compute_signature(photo)
        if not alignment.has_similar_crop(real, photo, MIN_SIMILARITY):
            cause = "the real image shows neither the study's photo nor a centre crop of it"
            self.real_images.causes[name] = cause
            fractions = (1, SIZE / SHORT_SIDE)
            self.real_images.signatures[name] = alignment.compute_crop_signatures(real, fractions)

    def check_channel_order(self) -> None:
        """Add the images in BGR order to `images`. Call it after the last pair."""
        suspects = {
            name: error
            for name, (error, exchanged_error) in self._colour_errors.items()
            if error > MIN_COLOUR_ERROR and exchanged_error < MAX_EXCHANGED_COLOUR_RATIO * error
        }
        # An attack that shifts hues resembles the exchange in about one photo of twenty.
        min_error = median(suspects.values() or [0]) / 2
        recoloured_count = sum(
            error > min_error and name not in suspects
            for name, (error, _) in self._colour_errors.items()
        )
        if len(suspects) > recoloured_count:
            cause = "red and blue are exchanged (BGR, as in OpenCV)"
            self.images.causes |= dict.fromkeys(suspects, cause)


def _is_much_better_fit(correlation: float, baseline: float) -> bool:
    # The constant keeps differences between two nearly perfect fits from counting.
    return correlation >= MIN_SIMILARITY and 1.002 - correlation < MAX_ERROR_RATIO * (1 - baseline)


def _find_misalignment(real: Pixels, adversarial: Pixels) -> str:
    """Return the likely reason why the images are not aligned, or "" if they are."""
    fit = alignment.compute_alignment(real, adversarial)
    shift_cause = "the image is shifted by {} px across and {} px down".format(*fit.offset)
    is_shifted = _is_much_better_fit(fit.peak_correlation, fit.correlation)
    if fit.peak_correlation >= CERTAIN_CORRELATION:
        return shift_cause if is_shifted else ""
    if _is_other_crop(real, adversarial):
        return "they are different crops of the photo"
    if is_shifted:
        return shift_cause
    is_centred = fit.offset == (0, 0) or fit.correlation >= OFF_PEAK_CORRELATION
    if is_centred and (fit.correlation >= MIN_CORRELATION or fit.slope >= MIN_SLOPE):
        return ""
    # Where the attack's edges dominate the photo's, the peak is noise, so compare the colours.
    is_dominated = fit.edge_ratio >= DOMINANT_EDGE_RATIO and fit.peak_correlation < MIN_CORRELATION
    if is_dominated and alignment.compute_colour_errors(real, adversarial)[0] < MAX_COLOUR_ERROR:
        return ""
    if orientation := _find_other_orientation(real, adversarial):
        return f"the image is {orientation}"
    if fit.peak_correlation >= MIN_CORRELATION:
        return shift_cause
    if adversarial.max() <= 1:
        return "the image is black, as if saved from 0 to 1 instead of 0 to 255"
    return "the image shows another photo, or another part of this one"


def _find_other_orientation(real: Pixels, adversarial: Pixels) -> str:
    real_signature = alignment.compute_signature(real)
    baseline = float(alignment.compute_signature(adversarial) @ real_signature)
    similarities = {
        description: float(alignment.compute_signature(restore(adversarial)) @ real_signature)
        for description, restore in ORIENTATIONS.items()
    }
    best = max(similarities, key=similarities.__getitem__)
    return best if _is_much_better_fit(similarities[best], baseline) else ""


def _is_other_crop(real: Pixels, adversarial: Pixels) -> bool:
    """Return whether a centre crop of either image fits the other much better than all of it."""
    real_signatures = alignment.compute_crop_signatures(real, (1, *CROP_FRACTIONS))
    signatures = alignment.compute_crop_signatures(adversarial, (1, *CROP_FRACTIONS))
    best = max((real_signatures @ signatures[0]).max(), (signatures @ real_signatures[0]).max())
    return _is_much_better_fit(best, signatures[0] @ real_signatures[0])
