"""D2B30: the fast solver's time to the confidence of the paper's recipe, in one run."""

import sys
from collections.abc import Iterator
from statistics import fmean
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

from attacks import metrics
from attacks.engine import devices
from attacks.engine.generator import Generator
from attacks.engine.methods.d2b.attack import D2bAttack
from attacks.engine.methods.d2b.solvers import barrier
from attacks.images import Photo
from attacks.specs import parse_setting
from benchmarks.common import build_photo_parser, load_labelled_photos, measure_time, print_rows
from benchmarks.d2b_common import average_results, build_solver

STEP_COUNTS = (60, 80, 100, 130, 160, 200, 300)
SSIM_TOLERANCE = 0.01
MATRIX_SIDE = 2048


def print_progress(stage: str, fraction: float) -> None:
    print(f"\r{stage} {fraction:.0%}", end="", file=sys.stderr)


def run_recipe(generator: Generator, photos: list[Photo]) -> dict[str, Any]:
    """Run all 800 + 1,500 steps, and score the rounded image even if it violates the bound."""
    solver = build_solver(generator, photos)
    with patch.object(barrier, "MAX_STALLED_STEPS", torch.inf):
        seconds, images = measure_time(lambda: solver.solve(print_progress).round().cpu())
    images = images.to(generator.device)
    step_size = solver.compute_details(images)["step_size"].mean()
    confidence = solver.goal.compute_confidence(generator.classifier.compute_logits(images))
    uses = solver.constraints.compute_distances(images) / solver.constraints.epsilons
    real_pixels = [photo.pixels for photo in photos]
    return {
        "solver": f"the paper's recipe, step size {step_size:.3f}",
        "seconds a pair": seconds / len(photos),
        "confidence": float(confidence.mean()),
        "SSIM": fmean(map(metrics.ssim, real_pixels, devices.to_pixels(images))),
        "largest bound use": float(uses.max()),
    }


def compare_solvers(
    photos: list[Photo], photo_count: int, device: str | None
) -> Iterator[dict[str, Any]]:
    """Give the fast solver more of STEP_COUNTS until it reaches the recipe's confidence."""

    def build_generator(**options: Any) -> Generator:
        return Generator(parse_setting("D2B30", **options), photos, device=device)

    recipe = run_recipe(build_generator(solver="barrier"), photos[:photo_count])
    yield recipe | {"speed-up": 1.0, "matches": ""}
    for step_count in STEP_COUNTS:
        results = list(build_generator(steps=step_count).run(photos[:photo_count]))
        seconds = fmean(result.seconds for result in results)
        means = average_results(results)
        has_confidence = means["confidence"] >= recipe["confidence"]
        yield {
            "solver": f"fast, {step_count} steps",
            "seconds a pair": seconds,
            "confidence": means["confidence"],
            "SSIM": means["SSIM"],
            "largest bound use": max(result.bound_use or 0 for result in results),
            "speed-up": recipe["seconds a pair"] / seconds,
            "matches": has_confidence and means["SSIM"] >= recipe["SSIM"] - SSIM_TOLERANCE,
        }
        if has_confidence:
            return


def measure_peak_flops(device: torch.device) -> float:
    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE).to(device, devices.select_compute_dtype(device))
    seconds = min(measure_time(lambda: float((matrix @ matrix)[0, 0]))[0] for _ in range(10))
    return 2 * MATRIX_SIDE**3 / seconds


def compare_step_with_peak(name: str, photos: list[Photo], device: str | None) -> dict[str, Any]:
    """Compare a step's time with that of its multiplications at the device's peak FLOPS."""
    short, long = (
        Generator(parse_setting(name, steps=step_count), photos, device=device)
        for step_count in (20, 60)
    )
    image = short.measurer.stack_photos(photos[:1])
    with FlopCounterMode(display=False) as counter:
        short.classifier.compute_logits(image)
        if isinstance(short.attack, D2bAttack):
            short.attack.reference.compute_exact_activations(image)
    # With frozen weights, the backward pass costs as much as the forward one.
    flop_count = 2 * counter.get_total_flops()
    # The first run is a warm-up.
    _, short_seconds, long_seconds = (
        next(generator.run(photos[: generator.batch_size])).seconds
        for generator in (short, short, long)
    )
    step_seconds = (long_seconds - short_seconds) / (long.spec.steps - short.spec.steps)
    return {
        "step": name,
        "GFLOP": flop_count / 1e9,
        "floor, ms": 1000 * flop_count / measure_peak_flops(short.device),
        "measured, ms": 1000 * step_seconds,
    }


if __name__ == "__main__":
    arguments = build_photo_parser(__doc__, count=2).parse_args()
    devices.configure_malloc(devices.choose_device(arguments.device))
    all_photos = load_labelled_photos(arguments)
    print_rows(
        compare_step_with_peak(name, all_photos, arguments.device) for name in ("BIM4", "D2B30")
    )
    print_rows(compare_solvers(all_photos, arguments.count, arguments.device))
