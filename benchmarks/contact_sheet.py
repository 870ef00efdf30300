"""Every setting in a directory that `whichreal attack` wrote, side by side."""

import argparse
import csv
import math
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.image import imread

COLUMN_COUNT = 5


def list_cells(directory: Path) -> list[tuple[Path, str]]:
    """Return the path and the title of each real image, followed by those of its pairs."""
    pairs = list(csv.DictReader((directory / "pairs.csv").read_text().splitlines()))
    cells = []
    for photo_name in dict.fromkeys(pair["image"] for pair in pairs):
        cells.append((directory / "real" / f"{photo_name}.png", "Real"))
        for pair in pairs:
            if pair["image"] == photo_name:
                path = directory / pair["setting"] / f"{photo_name}.png"
                metrics = f"{float(pair['confidence']):.0f}, SSIM {float(pair['ssim']):.2f}"
                cells.append((path, f"{pair['setting']}: {metrics}"))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/images/attacks.jpg"))
    arguments = parser.parse_args()
    cells = list_cells(arguments.directory)
    row_count = math.ceil(len(cells) / COLUMN_COUNT)
    figure = Figure((2.32 * COLUMN_COUNT, 2.55 * row_count), layout="constrained")
    for index, (path, title) in enumerate(cells, start=1):
        axes = figure.add_subplot(row_count, COLUMN_COUNT, index)
        axes.imshow(imread(path), interpolation="nearest")
        axes.set_title(title.replace("-", "−"), fontsize=10)
        axes.axis("off")
    figure.savefig(arguments.out, dpi=100, pil_kwargs={"quality": 95, "subsampling": 0})


if __name__ == "__main__":
    main()
