"""The attacks on a GPU: against their peers, with and without each optimisation, and in a worker.

Install the peer first: pip install --no-deps torchattacks
"""

import argparse
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import timm
import tomli_w
import torch
from torchvision.transforms import Normalize

from attacks.engine import cuda, devices, search
from attacks.engine.classifiers import classifier
from attacks.engine.classifiers.weights import TimmWeights
from attacks.engine.device_benchmark import measure_step_seconds
from attacks.engine.generator import Generator
from attacks.engine.methods.d2b.solvers import barrier
from attacks.images import Photo
from attacks.specs import DEFAULT_MODEL, parse_setting
from attacks.specs.d2b import PROBE_STEPS, STEP_SEARCH_ROUNDS
from benchmarks import common
from benchmarks.common import measure_time
from benchmarks.d2b_common import average_results, build_solver

Rows = Iterator[dict[str, Any]]
SETTINGS = ["BIM4", "D2B30", "D2B10", "HC0.8", "Sparse", "FS1", "SM500"]
RECIPE_STEPS = STEP_SEARCH_ROUNDS * PROBE_STEPS + parse_setting("D2B30", solver="barrier").steps
RECIPE_BATCH_SIZE = 50
TIMED_STEPS = 10


@cache
def get_photos() -> list[Photo]:
    return common.load_labelled_photos(arguments)[: arguments.count]


def build_generator(name: str, **options: Any) -> Generator:
    if arguments.steps:
        options["steps"] = arguments.steps
    return Generator(parse_setting(name, **options), get_photos(), device=arguments.device)


def run_setting(name: str, photo_count: int | None = None, **options: Any) -> dict[str, Any]:
    setup_seconds, generator = measure_time(lambda: build_generator(name, **options))
    seconds, results = measure_time(lambda: list(generator.run(get_photos()[:photo_count])))
    return {
        "setting": name,
        "setup, s": setup_seconds,
        "run, s": seconds,
        **average_results(results),
        "max bound use": max(result.bound_use or 0 for result in results),
        "max ℓ∞": max(result.linf for result in results),
    }


def time_torchattacks(step_count: int) -> float:
    """Return the seconds of its BIM4 on all photos as one batch, without loading the model."""
    import torchattacks

    device = devices.choose_device(arguments.device)
    photos = get_photos()
    network: Any = timm.create_model(DEFAULT_MODEL, pretrained=True)
    normaliser = Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    model = torch.nn.Sequential(normaliser, network).eval().to(device)
    attack = torchattacks.BIM(model, eps=10 / 255, alpha=2.5 / 255, steps=step_count)
    attack.set_mode_targeted_by_label(quiet=True)
    real = devices.to_tensor([photo.pixels for photo in photos], device).contiguous() / 255
    targets = torch.tensor([photo.target for photo in photos], device=device)
    return measure_time(lambda: attack(real, targets).cpu())[0]


def time_recipe_step(precision: AbstractContextManager[None]) -> float:
    """Return the seconds per image of one eager step of the paper's optimiser."""
    photos = get_photos()[:RECIPE_BATCH_SIZE]
    solver = build_solver(build_generator("D2B30", solver="barrier"), photos)
    recipe = barrier.BarrierSearch(solver, solver.constraints.real.new_full((len(photos),), 0.05))

    def take_steps(step_count: int) -> None:
        for _ in range(step_count):
            recipe.advance_step()
        recipe.images.cpu()

    step_count: int = arguments.steps or TIMED_STEPS
    with precision:
        take_steps(2)
        return measure_time(lambda: take_steps(step_count))[0] / step_count / len(photos)


def compare_peers() -> Rows:
    """Time a whole warm run, with its encoding and metrics, against the peer's steps alone."""
    for name in ("BIM4", "D2B30"):
        run_setting(name, steps=3)
    bim_seconds = run_setting("BIM4")["run, s"]
    d2b_seconds = run_setting("D2B30")["run, s"]
    time_torchattacks(2)
    torchattacks_seconds = time_torchattacks(build_generator("BIM4").spec.steps)
    recipe_steps = RECIPE_STEPS * len(get_photos())
    tf32_seconds = recipe_steps * time_recipe_step(nullcontext())
    float32_seconds = recipe_steps * time_recipe_step(devices.disable_tf32())
    for name, seconds, peer_seconds in (
        ("BIM4, torchattacks", bim_seconds, torchattacks_seconds),
        ("D2B30, recipe in TF32", d2b_seconds, tf32_seconds),
        ("D2B30, recipe in float32", d2b_seconds, float32_seconds),
    ):
        ratio = peer_seconds / seconds
        yield {"comparison": name, "peer, s": peer_seconds, "whichreal, s": seconds, "ratio": ratio}


def measure_settings() -> Rows:
    yield from map(run_setting, arguments.settings)


def measure_cold_starts() -> Rows:
    """Time BIM4 in new processes, from after their imports to the finished images."""
    with tempfile.TemporaryDirectory() as kernel_cache:
        for name, tool in (
            ("torchattacks", "torchattacks"),
            ("whichreal, empty kernel cache", "whichreal"),
            ("whichreal, filled kernel cache", "whichreal"),
        ):
            command = [sys.executable, "-m", "benchmarks.gpu", *sys.argv[1:], "--cold-run", tool]
            environment = os.environ | {"TRITON_CACHE_DIR": kernel_cache}
            yield {"BIM4": name, "s": float(subprocess.check_output(command, env=environment))}


def time_cold_run(tool: str) -> float:
    get_photos()
    if tool == "whichreal":
        return measure_time(lambda: run_setting("BIM4"))[0]
    import_module("torchattacks")
    step_count = arguments.steps or parse_setting("BIM4").steps
    return measure_time(lambda: time_torchattacks(step_count))[0]


def compare_optimisations() -> Rows:
    disable_graphs = patch.object(search, "repeat_in_graph", lambda *_: ())
    disable_kernels = patch.object(cuda, "select_compute_dtype", lambda _: None)
    disable_shrinking = patch.object(search, "_pad_batch_size", lambda _: sys.maxsize)
    disable_threads = patch.object(torch, "get_num_threads", lambda: 1)

    def time_run(name: str, photo_count: int, step_count: int) -> float:
        run_setting("BIM4" if name == "BIM4" else "D2B50", photo_count, steps=1)
        seconds: float = run_setting(name, photo_count, steps=step_count)["run, s"]
        clear_model_caches()
        return seconds

    clear_model_caches()
    time_optimised_run = cache(time_run)
    for title, disable_optimisation, name, photo_count, step_count in (
        ("CUDA graphs", disable_graphs, "BIM4", 8, 100),
        ("CUDA graphs", disable_graphs, "BIM4", 100, 100),
        ("fused kernels", disable_kernels, "BIM4", 100, 100),
        ("threads for PNG and SSIM", disable_threads, "BIM4", 100, 100),
        ("fused kernels", disable_kernels, "D2B30", 100, 50),
        ("finished images leave", disable_shrinking, "D2B10", 32, 200),
    ):
        seconds = time_optimised_run(name, photo_count, step_count)
        with disable_optimisation:
            unoptimised_seconds = time_run(name, photo_count, step_count)
        yield {
            "optimisation": title,
            "setting": name,
            "photos": min(photo_count, len(get_photos())),
            "steps": arguments.steps or step_count,
            "with, s": seconds,
            "without, s": unoptimised_seconds,
        }


def clear_model_caches() -> None:
    cuda.load_operators.cache_clear()
    classifier._build_classifier.cache_clear()


def write_preset_file(directory: Path) -> Path:
    """Write the preset's study file, with the ordinary ResNet50 as its robust classifier."""
    checkpoint = directory / "robust.safetensors"
    checkpoint.symlink_to(TimmWeights.from_name(DEFAULT_MODEL).checkpoint.path)
    preset = {"name": "paper", "robust_model": DEFAULT_MODEL, "robust_checkpoint": str(checkpoint)}
    study = {
        "slug": "paper",
        "title": "Benchmark",
        "photos": str(arguments.photos.resolve()),
        "labels": str(arguments.labels.resolve()),
        "preset": preset,
    }
    path = directory / "paper.toml"
    path.write_text(tomli_w.dumps(study))
    return path


def measure_worker() -> Rows:
    """Time `generate --wait` on the preset, and compare each setting with its estimate."""
    common.set_up_temporary_database()
    from django.conf import settings

    from study.generation.estimates import estimate_remaining_time
    from study.generation.pairs import get_generation_status
    from study.models import Study, Worker
    from tests.installation import Installation

    with Installation.from_settings(settings) as installation:
        installation.run_command("loadstudy", write_preset_file(installation.directory))
        study = Study.objects.get()
        if arguments.worker_settings:
            study.settings.exclude(label__in=arguments.worker_settings).delete()
        worker = Worker(step_seconds=measure_step_seconds(devices.choose_device(arguments.device)))
        estimates = [
            estimate_remaining_time([status], [worker]) for status in get_generation_status(study)
        ]
        torch.cuda.empty_cache()
        process = installation.start_command("generate", "paper", "--wait")
        seconds, _ = measure_time(lambda: wait_for_process(process))

    rows: list[dict[str, Any]] = []
    for status, estimate in zip(get_generation_status(study), estimates, strict=True):
        uses = status.setting.pairs.values_list("bound_use", flat=True)
        rows.append(
            {
                "setting": status.setting.label,
                "pairs": status.generated_count,
                "estimated, s": estimate.total_seconds() if estimate else 0,
                "attacking, s": status.generated_count * (status.seconds or 0),
                "success": status.success_rate,
                "confidence": status.confidence,
                "ssim": status.metrics["ssim"],
                "max bound use": max(filter(None, uses), default=""),
            }
        )
    yield from rows
    yield {"setting": f"all, in {seconds:.0f} s from the command's start"} | {
        key: sum(row[key] for row in rows) for key in ("pairs", "estimated, s", "attacking, s")
    }


def wait_for_process(process: Any) -> None:
    try:
        process.wait(arguments.worker_timeout)
    except subprocess.TimeoutExpired:
        print("generate was stopped at --worker-timeout.", file=sys.stderr)
    if process.returncode != 0:
        print(Path(process.log).read_text()[-3000:], file=sys.stderr)


PARTS: dict[str, Callable[[], Rows]] = {
    "cold": measure_cold_starts,
    "peers": compare_peers,
    "settings": measure_settings,
    "optimisations": compare_optimisations,
    "worker": measure_worker,
}


def parse_arguments() -> argparse.Namespace:
    parser = common.build_photo_parser(__doc__, count=100)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--settings", nargs="+", default=SETTINGS, help="For the part 'settings'.")
    parser.add_argument("--steps", type=int, help="Fewer than the default, for a smoke test.")
    parser.add_argument("--worker-settings", nargs="+", help="By default all 41 of the preset.")
    parser.add_argument("--worker-timeout", type=float, metavar="SECONDS")
    parser.add_argument("--cold-run", help=argparse.SUPPRESS)
    return parser.parse_args()


def run_parts() -> int:
    """Run each part even if an earlier one fails, and return the exit status."""
    exit_status = 0
    for name in arguments.parts:
        try:
            common.print_rows(PARTS[name]())
        except Exception:
            traceback.print_exc()
            exit_status = 1
    device = devices.choose_device(arguments.device)
    print(f"\n{devices.describe_device(device)}, {torch.__version__}")
    return exit_status


if __name__ == "__main__":
    arguments = parse_arguments()
    if arguments.cold_run:
        print(time_cold_run(arguments.cold_run))
    else:
        sys.exit(run_parts())
