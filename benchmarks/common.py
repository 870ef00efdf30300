import argparse
import os
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from attacks.images import Photo
from study.inputs.labels import read_labels
from study.inputs.photos import build_photo_names, list_source_files, read_photos
from tests.installation import list_child_pids


def build_photo_parser(description: str | None, count: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--labels", type=Path, required=True)
    parser.add_argument("--count", type=int, default=count, help="How many to attack.")
    parser.add_argument("--device")
    return parser


def load_labelled_photos(arguments: argparse.Namespace) -> list[Photo]:
    sources = list_source_files(arguments.photos)
    names = build_photo_names(source.path for source in sources)
    with arguments.labels.open("rb") as file:
        classes = read_labels(file, arguments.labels.name, names).by_photo
    photos = read_photos(sources, names, [])
    return [
        replace(photo, label=classes[photo.name][0], target=classes[photo.name][1])
        for photo in photos
    ]


def set_up_temporary_database() -> None:
    """Migrate a temporary SQLite database, or the empty one at WHICHREAL_TEST_DATABASE_URL."""
    import django
    from django.core.management import call_command

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    call_command("migrate", verbosity=0)


def make_study_with_distinct_images(photo_count: int, setting_count: int, **options: Any) -> Any:
    """Add different noise to each pair, so that caches have a real study's hit rate."""
    from attacks.images import encode_png
    from study.models import Pair
    from study.storage import image_store
    from tests.factories import make_study

    study = make_study(photo_count, setting_count, **options)

    def add_noise(pair: Pair) -> Pair:
        real = image_store.read_pixels(pair.real_image)
        noisy = real + np.random.default_rng(pair.pk).integers(-10, 11, real.shape)
        pair.image = image_store.save_png(encode_png(noisy.clip(0, 255).astype(np.uint8)))
        return pair

    with ThreadPoolExecutor(2) as pool:
        Pair.objects.bulk_update(pool.map(add_noise, list(Pair.objects.all())), ["image"], 200)
    return study


def get_peak_web_memory_mb(server: Any) -> int:
    """Return the peak resident memory of the largest web process of `server`."""
    statuses = [
        Path(f"/proc/{pid}/status").read_text() for pid in list_child_pids(server, "spawn_main")
    ]
    return max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) // 1024


def measure_time(action: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result


def print_rows(rows: Iterable[Mapping[str, Any]]) -> None:
    """Print a Markdown table, flushing after each row."""
    for index, row in enumerate(rows):
        if index == 0:
            print("\n| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        cells = (
            f"{value:.4g}" if isinstance(value, float) else str(value) for value in row.values()
        )
        print("| " + " | ".join(cells) + " |", flush=True)
