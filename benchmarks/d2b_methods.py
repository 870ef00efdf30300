"""The paper's comparisons of D²B's optimisers and variants, on a few photos."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from skimage import data

from attacks.engine import devices
from attacks.engine.generator import Generator
from attacks.engine.methods.d2b.solvers.barrier import compute_roughness
from attacks.images import Photo, decode_png
from attacks.results import ignore_progress
from attacks.specs import DEFAULT_MODEL, parse_setting
from benchmarks.common import build_photo_parser, load_labelled_photos, print_rows
from benchmarks.d2b_common import average_results, build_solver

# As in the paper: one plane of the classifier itself, bounded by a fraction of each neuron's range.
CLASSIFIER_PLANE_OPTIONS = {
    "reference": DEFAULT_MODEL,
    "planes": "layer2.3",
    "bound": "min-max",
    "scale": "absolute",
    "goal": "untargeted",
    "smoothing": 0,
}
OPTIMISERS: dict[str, dict[str, Any]] = {
    "polynomial barrier": {"solver": "barrier", "step_size": 0.05},
    "linear barrier": {"solver": "barrier", "barrier": "linear", "step_size": 0.05},
    "clipping": {"solver": "clipping"},
    "two-step": {"solver": "two-step"},
    "fast": {},
}
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "min-max bound": {"bound": "min-max"},
    "ResNet50's planes": {"reference": DEFAULT_MODEL},
    "no smoothing": {"smoothing": 0},
    "smoothing 1,000": {"smoothing": 1000},
}


@dataclass
class Benchmark:
    calibration_photos: list[Photo]
    attacked_photos: list[Photo]
    step_count: int
    device: str | None

    def build_generator(self, name: str, **options: Any) -> Generator:
        spec = parse_setting(name, steps=self.step_count, **options)
        return Generator(spec, self.calibration_photos, device=self.device)

    def measure_optimiser(self, title: str, setting_name: str) -> dict[str, Any]:
        """Measure the optimiser's output as the paper does: neither rounded nor shrunk."""
        options = CLASSIFIER_PLANE_OPTIONS | OPTIMISERS[title]
        generator = self.build_generator(setting_name, **options)
        solver = build_solver(generator, self.attacked_photos)
        images = solver.solve(ignore_progress)
        use, rounded_use = (
            (solver.constraints.compute_distances(batch) / solver.constraints.epsilons).amax(1)
            for batch in (images, images.round())
        )
        confidence = solver.goal.compute_confidence(generator.classifier.compute_logits(images))
        metrics = {
            "feasible": use <= 1,
            "bound use": use,
            "once rounded": rounded_use,
            "consistent neurons": solver.compute_details(images).get("consistency", torch.ones(1)),
            "success": confidence > 0,
            "confidence": confidence,
        }
        return {"optimiser": title} | {
            name: float(values.float().mean()) for name, values in metrics.items()
        }

    def measure_variant(self, title: str) -> dict[str, Any]:
        """Run a variant of D2B30, and measure its roughness on the default planes."""
        results = list(self.build_generator("D2B30", **VARIANTS[title]).run(self.attacked_photos))
        constraints = build_solver(self.build_generator("D2B30"), self.attacked_photos).constraints
        pixels = [decode_png(result.png) for result in results]
        images = devices.to_tensor(pixels, constraints.real.device)
        planes = constraints.reference.compute_exact_activations(images)
        roughness = sum(
            float(compute_roughness(constraint, activations).mean())
            for constraint, activations in zip(constraints.planes, planes, strict=True)
        )
        return {"D2B30": title, **average_results(results), "roughness": roughness}

    def save_differences(self, path: Path) -> None:
        """Save a photo that may be published, beside each attack's change amplified 8 times."""
        crop = Image.fromarray(data.chelsea()[:, 75:375])
        photo = Photo("cat", np.asarray(crop.resize((224, 224))))
        tiles = [photo.pixels]
        for name in ("BIM4", "D2B30"):
            (result,) = self.build_generator(name).run([photo])
            change = decode_png(result.png).astype(int) - photo.pixels
            tiles.append((128 + 8 * change).clip(0, 255).astype(np.uint8))
        Image.fromarray(np.hstack(tiles)).save(path)


if __name__ == "__main__":
    parser = build_photo_parser(__doc__, count=2)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument(
        "--bound", default="D2B5", help="For the optimisers, in percent of the range."
    )
    parser.add_argument("--out", type=Path, default=Path("docs/images/differences.png"))
    arguments = parser.parse_args()
    devices.configure_malloc(devices.choose_device(arguments.device))
    photos = load_labelled_photos(arguments)
    benchmark = Benchmark(photos, photos[: arguments.count], arguments.steps, arguments.device)
    print_rows(benchmark.measure_optimiser(title, arguments.bound) for title in OPTIMISERS)
    print_rows(map(benchmark.measure_variant, VARIANTS))
    benchmark.save_differences(arguments.out)
