"""The `attacks` library on one photo and on many, each time with an empty cache."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attacks.engine.defences.defender import Defender
from attacks.engine.generator import Generator
from attacks.engine.measurer import Measurer
from attacks.images import Photo, encode_png
from attacks.specs import MeasurementSpec, parse_setting
from attacks.specs.defences import PAPER_DEFENCE_NAMES, parse_defence
from benchmarks.common import build_photo_parser, load_labelled_photos, measure_time, print_rows

SETTING_NAMES = ("BIM4", "D2B30", "HC0.8", "Sparse", "FS1", "SM500")
STEP_COUNT = 20


def set_up_task(name: str, photos: list[Photo], **options: Any) -> Callable[[list[Photo]], object]:
    """Calibrate the attack, defence or measurer `name`. Return a function that runs a batch."""
    if name in SETTING_NAMES:
        generator = Generator(parse_setting(name, steps=STEP_COUNT), photos, **options)
        return lambda batch: list(generator.run(batch))
    if name in PAPER_DEFENCE_NAMES:
        defender = Defender(parse_defence(name), MeasurementSpec(), photos, **options)
        return lambda batch: defender.evaluate_pairs(batch, [photo.pixels for photo in batch])
    measurer = Measurer(MeasurementSpec(), photos, **options)
    return lambda batch: measurer.measure_images(
        batch, [encode_png(photo.pixels) for photo in batch]
    )


def measure_task(
    name: str, photos: list[Photo], batch_size: int, device: str | None
) -> dict[str, Any]:
    """Time the set-up on all `photos`, then the last photo, then the last `batch_size`."""
    with tempfile.TemporaryDirectory() as directory:
        setup_seconds, run_batch = measure_time(
            lambda: set_up_task(name, photos, device=device, cache_directory=Path(directory))
        )
        single_seconds, _ = measure_time(lambda: run_batch(photos[-1:]))
        batch_seconds, _ = measure_time(lambda: run_batch(photos[-batch_size:]))
    return {
        "what": name,
        "setting up, s": setup_seconds,
        "1 photo, s": single_seconds,
        f"each of {batch_size}, s": batch_seconds / batch_size,
    }


def main() -> None:
    arguments = build_photo_parser(__doc__, count=16).parse_args()
    seconds, photos = measure_time(lambda: load_labelled_photos(arguments))
    print(f"Reading {len(photos)} photos took {seconds:.2f} s.")
    print_rows(
        measure_task(name, photos, arguments.count, arguments.device)
        for name in ("measuring", *SETTING_NAMES, *PAPER_DEFENCE_NAMES)
    )


if __name__ == "__main__":
    main()
