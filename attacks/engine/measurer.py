"""Measuring adversarial images, whether generated or supplied."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import attacks
from attacks.engine import devices
from attacks.engine.batches import map_in_threads
from attacks.engine.cache import get_default_cache_directory
from attacks.engine.classifiers.classifier import load_classifier
from attacks.engine.goals import build_goal, check_label_numbering
from attacks.engine.loop import Attack
from attacks.engine.planes.bounds import QuantileBound, compute_plane_distances
from attacks.engine.planes.references import load_reference
from attacks.engine.planes.statistics import PlaneStatistics
from attacks.errors import AttackError
from attacks.images import SIZE, Photo, decode_png
from attacks.metrics import CORE_METRIC_NAMES, compute_metrics
from attacks.results import Progress, Result, ignore_progress
from attacks.specs import DEFAULT_REFERENCE, SettingSpec

SAMPLE_SIZE = 16


class Measurer:
    """Computes the `Result` of adversarial images, with the classifier and the goal of `spec`.

    `photos` are those that the setting is calibrated on, usually all of its photos. Neuron
    statistics come from `calibration_photos` instead, unless that is empty.
    """

    def __init__(
        self,
        spec: SettingSpec,
        photos: Sequence[Photo],
        *,
        calibration_photos: Sequence[Photo] = (),
        device: str | None = None,
        seed: int = 0,
        cache_directory: Path | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        if not photos:
            raise AttackError("There are no photos to calibrate on. Give at least one.")
        check_photo_shapes(photos, side=SIZE if spec.measure_planes else None)
        check_photo_shapes(calibration_photos, side=SIZE)
        self.spec = spec
        self.calibration_photos = calibration_photos or photos
        self.device = devices.choose_device(device)
        self.seed = seed
        self.cache_directory = cache_directory or get_default_cache_directory()

        progress(f"Loading {spec.model}", 0)
        self.classifier = load_classifier(spec.model, self.device, spec.checkpoint)
        check_photo_classes([*photos, *calibration_photos], self.classifier.class_count)
        labelled_photos = select_sample([photo for photo in photos if photo.label is not None])
        if labelled_photos:
            logits = self.classifier.compute_logits(self.stack_photos(labelled_photos))
            check_label_numbering(labelled_photos, logits)
        self._quantile_measurer = (
            QuantileMeasurer(self.calibration_photos, self.device, self.cache_directory, progress)
            if spec.measure_planes
            else None
        )

    def choose_batch_size(self) -> int:
        """Return how many photos to process at once, given the memory that is free now."""
        return devices.choose_batch_size(self.device, Attack.cpu_batch_size, Attack.gpu_megabytes)

    def get_provenance(self) -> dict[str, Any]:
        return {
            "setting": self.spec.name,
            "parameters": self.spec.model_dump(mode="json"),
            "classifier": self.spec.model,
            "classifier_sha256": self.classifier.sha256,
            "seed": self.seed,
            "device": devices.describe_device(self.device),
            "code_version": compute_code_version(),
            "torch_version": str(torch.__version__),
        }

    def stack_photos(self, photos: Sequence[Photo]) -> Tensor:
        return devices.to_tensor([photo.pixels for photo in photos], self.device)

    def measure_images(self, photos: Sequence[Photo], pngs: Sequence[bytes]) -> list[Result]:
        """Measure each of `pngs` against the photo at the same index, in one batch."""
        decoded_pixels = map_in_threads(decode_png, pngs)
        real_pixels = [photo.pixels for photo in photos]
        pair_metrics = map_in_threads(compute_metrics, real_pixels, decoded_pixels)
        real = self.stack_photos(photos)
        adversarial = devices.to_tensor(decoded_pixels, self.device)
        real_logits = self.classifier.compute_logits(real)
        logits = self.classifier.compute_logits(adversarial)
        goal = build_goal(photos, real_logits, self.spec, self.seed)
        real_confidences = goal.compute_confidence(real_logits)
        confidences = goal.compute_confidence(logits)
        if self._quantile_measurer:
            details = self._quantile_measurer.measure_distances(real, adversarial)
        else:
            details = [{} for _ in photos]
        return [
            Result(
                png=pngs[index],
                label=int(goal.labels[index]),
                target=None if goal.targets is None else int(goal.targets[index]),
                prediction=int(logits[index].argmax()),
                confidence=float(confidences[index]),
                real_prediction=int(real_logits[index].argmax()),
                real_confidence=float(real_confidences[index]),
                ssim=metrics["ssim"],
                l2=metrics["l2"],
                linf=int(metrics["linf"]),
                seconds=0,
                details=details[index],
                extra_metrics={
                    name: value for name, value in metrics.items() if name not in CORE_METRIC_NAMES
                },
            )
            for index, metrics in enumerate(pair_metrics)
        ]


class QuantileMeasurer:
    """Computes the ℓ∞ quantile distance on each default plane of the default reference model."""

    def __init__(
        self,
        photos: Sequence[Photo],
        device: torch.device,
        cache_directory: Path,
        progress: Progress,
    ) -> None:
        self.reference = load_reference(DEFAULT_REFERENCE, device)
        statistics = PlaneStatistics(self.reference, photos, cache_directory, progress)
        self.bounds = [QuantileBound(distribution) for distribution in statistics.distributions]

    def measure_distances(self, real: Tensor, adversarial: Tensor) -> list[dict[str, float]]:
        keys = [f"quantile_{plane_name}" for plane_name in self.reference.plane_names]
        distances = compute_plane_distances(self.reference, self.bounds, real, adversarial)
        return [dict(zip(keys, row, strict=True)) for row in distances.tolist()]


def select_sample(photos: Sequence[Photo]) -> list[Photo]:
    """Return up to `SAMPLE_SIZE` photos by digest, so that their names and order do not matter."""
    return sorted(photos, key=lambda photo: photo.digest)[:SAMPLE_SIZE]


def check_photo_shapes(photos: Sequence[Photo], side: int | None) -> None:
    """Require uint8 RGB squares of `side` pixels, or if that is None, any one size."""
    for photo in photos:
        expected_shape = (side, side, 3) if side else (*photos[0].pixels.shape[:2], 3)
        if photo.pixels.shape != expected_shape or photo.pixels.dtype != "uint8":
            raise AttackError(
                f"{photo.name} must be a uint8 array of shape {expected_shape}, as "
                f"attacks.images.read_photo returns, but is {photo.pixels.dtype} of shape "
                f"{photo.pixels.shape}."
            )


def check_photo_classes(photos: Sequence[Photo], class_count: int) -> None:
    for photo in photos:
        for key, value in {"label": photo.label, "target": photo.target}.items():
            if value is not None and value not in range(class_count):
                raise AttackError(
                    f"{photo.name} has the {key} {value!r}, but the classifier's labels and "
                    f"targets run from 0 to {class_count - 1}."
                )


@cache
def compute_code_version() -> str:
    """Return the release and a hash of the library's source, which identifies edited copies."""
    source_hash = hashlib.sha256()
    for path in sorted(Path(attacks.__file__).parent.rglob("*.py")):
        source_hash.update(path.read_bytes())
    return f"{attacks.__version__}+{source_hash.hexdigest()[:12]}"
