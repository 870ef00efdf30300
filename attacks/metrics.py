"""The registry of image metrics. Results, storage, tables and the codebook derive from `METRICS`.

The web process imports this module, so a metric imports slow libraries inside its function.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from attacks.images import Pixels


@dataclass(frozen=True)
class Metric:
    """One number for a pair, which `function` computes from its real and adversarial pixels."""

    # The key in results, and the column in exports.
    name: str
    # The heading in tables.
    label: str
    # The entry in the codebook.
    description: str
    # The format specification of a mean, and of a single value that is a float.
    number_format: str
    function: Callable[[Pixels, Pixels], float]
    value_type: type[float] | type[int] = float
    # Both replace `label` if they are not empty: in sentences, and in LaTeX tables.
    long_label: str = ""
    latex_label: str = ""
    # Follows the value in sentences.
    unit: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "long_label", self.long_label or self.label)


def ssim(real: Pixels, adversarial: Pixels) -> float:
    from skimage.metrics import structural_similarity

    return float(structural_similarity(real, adversarial, channel_axis=2, data_range=255))


def l2(real: Pixels, adversarial: Pixels) -> float:
    return float(np.linalg.norm(adversarial.astype(np.float64) - real))


def linf(real: Pixels, adversarial: Pixels) -> int:
    return int(np.abs(adversarial.astype(np.int16) - real).max())


# In column order.
METRICS = {
    metric.name: metric
    for metric in [
        Metric("ssim", "SSIM", "Structural similarity of the two images.", ".3f", ssim),
        Metric(
            "l2",
            "ℓ2",
            "Their Euclidean distance, in grey levels.",
            ",.0f",
            l2,
            long_label="ℓ2 distance",
            latex_label=r"$\ell_2$",
            unit="/255",
        ),
        Metric(
            "linf",
            "ℓ∞",
            "Their largest difference, in grey levels.",
            ".1f",
            linf,
            value_type=int,
            long_label="ℓ∞ distance",
            latex_label=r"$\ell_\infty$",
            unit="/255",
        ),
    ]
}
# These have a field of `Result` and a database column. All others share `extra_metrics`.
CORE_METRIC_NAMES = ("ssim", "l2", "linf")


def compute_metrics(real: Pixels, adversarial: Pixels) -> dict[str, float]:
    """Return the value of every metric in `METRICS`, by name."""
    return {
        name: metric.value_type(metric.function(real, adversarial))
        for name, metric in METRICS.items()
    }
