"""The paper's central claim: at the same confidence, D²B's SSIM is higher than BIM's.

The inputs are pairs.csv files that `whichreal attack` or `whichreal report` wrote.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.common import print_rows

# Confidence and SSIM, read from the paper's Figure 7, which has other weights and other photos.
PAPER_POINTS: dict[str, tuple[float, float]] = {
    "BIM1": (38, 0.99),
    "BIM2": (64, 0.96),
    "BIM4": (80, 0.88),
    "BIM8": (83, 0.73),
    "D2B10": (29, 0.985),
    "D2B20": (58, 0.97),
    "D2B30": (72, 0.96),
    "D2B40": (80, 0.955),
    "D2B50": (84, 0.95),
}
STYLES: dict[str, dict[str, Any]] = {
    "BIM": {"color": "#D55E00", "marker": "s", "linestyle": "--"},
    "D2B": {"color": "#0072B2", "marker": "o"},
}
MEAN_COLUMNS = ("success", "confidence", "ssim", "l2", "linf")


def summarise_settings(paths: list[Path]) -> list[dict[str, Any]]:
    """Return a row of means for each setting in `PAPER_POINTS`, over the tables at `paths`."""
    pairs_by_setting = defaultdict(list)
    for path in paths:
        for pair in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()):
            pairs_by_setting[pair["setting"]].append(pair)
    rows = []
    for name in PAPER_POINTS:
        pairs = pairs_by_setting[name]
        means = {column: fmean(float(pair[column]) for pair in pairs) for column in MEAN_COLUMNS}
        max_bound_use = max(float(pair["bound_use"] or 0) for pair in pairs)
        rows.append(
            {"setting": name, "photos": len(pairs), **means, "largest bound use": max_bound_use}
        )
    return rows


def plot_points(axes: Axes, points: dict[str, tuple[float, float]], title: str) -> None:
    """Plot a line for each family. `points` holds the confidence and the SSIM by setting name."""
    for family, style in STYLES.items():
        points_by_strength = {
            name.removeprefix(family): point
            for name, point in points.items()
            if name.startswith(family)
        }
        axes.plot(*zip(*points_by_strength.values(), strict=True), label=family, **style)
        for strength, point in points_by_strength.items():
            axes.annotate(
                strength,
                point,
                (5, 3),
                textcoords="offset points",
                color=style["color"],
                fontsize=8,
            )
    axes.set(title=title, xlabel="Mean confidence", ylabel="Mean SSIM")
    axes.margins(0.08)
    axes.label_outer()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("docs/images/claim.png"))
    arguments = parser.parse_args()
    rows = summarise_settings(arguments.tables)
    print_rows(rows)

    figure = Figure((8, 3.4), layout="constrained")
    measured_axes, paper_axes = figure.subplots(1, 2, sharex=True, sharey=True)
    measured_points = {row["setting"]: (row["confidence"], row["ssim"]) for row in rows}
    photo_count = next(row["photos"] for row in rows if row["setting"] == "BIM4")
    plot_points(measured_axes, measured_points, f"whichreal, {photo_count} photos")
    plot_points(paper_axes, PAPER_POINTS, "The paper")
    paper_axes.legend(loc="lower left")
    figure.savefig(arguments.out, dpi=130)


if __name__ == "__main__":
    main()
