"""Time the import of supplied pairs and the analysis of a large table, in one or two checkouts."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

REPOSITORY_ROOT = Path(__file__).parent.parent
STUDY_FILE = 'slug = "a"\nphotos = "real"\n[[settings]]\nname = "noise"\nimages = "adversarial"\n'


def write_pairs(directory: Path, photo_paths: list[Path], pair_count: int) -> None:
    """Write random photo crops with coarse ±16 noise, which triggers the slowest checks."""
    rng = np.random.default_rng(0)
    noise = 16 * np.sign(gaussian_filter(rng.normal(size=(224, 224, 3)), (2, 2, 0)))
    for name in ("real", "adversarial"):
        (directory / name).mkdir()
    for index in range(pair_count):
        photo = Image.open(photo_paths[index % len(photo_paths)]).convert("RGB")
        left, top = rng.uniform(0, 0.2, 2) * photo.size
        box = (left, top, left + 0.8 * photo.width, top + 0.8 * photo.height)
        real = np.asarray(photo.resize((224, 224), box=box))
        adversarial = (real + noise).clip(0, 255).astype(np.uint8)
        for name, pixels in (("real", real), ("adversarial", adversarial)):
            Image.fromarray(pixels).save(directory / name / f"{index}.png", compress_level=1)
    (directory / "pairs.toml").write_text(STUDY_FILE)
    (directory / "with-real-images.toml").write_text(STUDY_FILE + 'real_images = "real"\n')


def write_judgements(path: Path, row_count: int) -> None:
    """Write `row_count` judgements, in which each rater judges 50 photos of one of 41 settings."""
    choices = np.random.default_rng(0).random(row_count) < 0.3
    with path.open("w") as file:
        file.write("rater,setting,image,chose_adversarial\n")
        for index, choice in enumerate(choices):
            file.write(f"r{index // 50},s{index // 50 % 41},i{index % 100},{choice:d}\n")


def measure_command(checkout: Path, arguments: list[str], directory: Path) -> str:
    data_directory = directory / "data"
    shutil.rmtree(data_directory, ignore_errors=True)
    environment = os.environ | {"PYTHONPATH": str(checkout), "WHICHREAL_HOME": str(data_directory)}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, str(checkout / "manage.py"), *arguments]
        process = subprocess.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    seconds = time.perf_counter() - start
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s, {cpu_seconds:.1f} s of CPU, {usage.ru_maxrss / 1e3:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="A directory of photos.")
    parser.add_argument("--baseline", type=Path, help="Another checkout to measure too.")
    parser.add_argument("--pairs", type=int, default=4100, help="0 skips loadstudy.")
    parser.add_argument("--judgements", type=int, default=1_000_000)
    options = parser.parse_args()
    checkouts = [path.resolve() for path in (REPOSITORY_ROOT, options.baseline) if path]
    commands = [["analyze", "judgements.csv", "--json"]]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_judgements(directory / "judgements.csv", options.judgements)
        if options.pairs:
            write_pairs(directory, sorted(options.photos.iterdir()), options.pairs)
            commands += [["loadstudy", "pairs.toml"], ["loadstudy", "with-real-images.toml"]]
        for arguments in commands:
            results = [measure_command(path, arguments, directory) for path in checkouts]
            print(f"| `{' '.join(arguments)}` | {' | '.join(results)} |", flush=True)


if __name__ == "__main__":
    main()
