"""The plot of `whichreal planes`."""

import io
import math
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from study.reports.formats.figures import COLOURS, STYLE, WIDTH_INCHES

COLUMN_COUNT = 5


def plot_planes(planes: Sequence[tuple[str, float, ArrayLike]], file_format: str) -> bytes:
    """Plot a histogram of each plane's (name, distance, z-scores) against the Gaussian."""
    row_count = math.ceil(len(planes) / COLUMN_COUNT)
    z = np.linspace(-4, 4, 81)
    with matplotlib.rc_context(STYLE):
        figure = Figure((WIDTH_INCHES, 0.4 + 1.15 * row_count), layout="constrained")
        for index, (name, distance, scores) in enumerate(planes, start=1):
            axes = figure.add_subplot(row_count, COLUMN_COUNT, index)
            histogram = np.histogram(scores, z, density=True)
            axes.stairs(*histogram, fill=True, color=COLOURS[0], alpha=0.6)
            axes.plot(z, np.exp(-(z**2) / 2) / math.sqrt(math.tau), color="black", linewidth=0.9)
            axes.set(yticks=[], xticks=[-3, 0, 3])
            axes.spines.left.set_visible(False)
            axes.set_title(f"{name}: {distance:.3f}", fontsize=8)
        figure.supxlabel(
            "z-scores of the neurons, and their distance from the Gaussian", fontsize=9
        )
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_format, dpi=150)
    return buffer.getvalue()
