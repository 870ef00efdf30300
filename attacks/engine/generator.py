"""The library's entry point: it attacks photos, and returns measured PNGs."""

import math
import pkgutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from attacks.engine import devices
from attacks.engine.batches import map_in_threads
from attacks.engine.goals import build_goal
from attacks.engine.loop import Attack, AttackContext
from attacks.engine.measurer import Measurer, check_photo_classes, check_photo_shapes, select_sample
from attacks.engine.plug_ins import identify_plug_in
from attacks.errors import AttackError
from attacks.images import SIZE, Photo, encode_png
from attacks.provenance import check_same_plug_in
from attacks.results import Progress, Result, ignore_progress
from attacks.specs import Spec

# An attack may return a black image only if no pixel of the photo is brighter than this.
MAX_BLACK_LEVEL = 16


class Generator:
    """Generates the pairs of one setting. The parameters are those of `Measurer`.

    results = list(Generator(parse_setting("D2B30"), photos).run(photos))
    """

    def __init__(
        self,
        spec: Spec,
        photos: Sequence[Photo],
        *,
        calibration_photos: Sequence[Photo] = (),
        device: str | None = None,
        seed: int = 0,
        cache_directory: Path | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        check_photo_shapes(photos, side=SIZE)
        self.spec = spec
        self.measurer = Measurer(
            spec,
            photos,
            calibration_photos=calibration_photos,
            device=device,
            seed=seed,
            cache_directory=cache_directory,
            progress=progress,
        )
        self.device = self.measurer.device
        self.classifier = self.measurer.classifier
        context = AttackContext(
            sample_photos=select_sample(photos),
            calibration_photos=self.measurer.calibration_photos,
            seed=seed,
            cache_directory=self.measurer.cache_directory,
            progress=progress,
        )
        attack_class = pkgutil.resolve_name(spec.implementation)
        self.attack: Attack[Any] = attack_class(spec, self.classifier, context)
        self._calibration = self._calibrate_attack(progress)
        self.batch_size = self.choose_batch_size()

    @property
    def calibration(self) -> dict[str, Any]:
        """The calibration that this generator computed. `run` also accepts another one."""
        return self._calibration

    def _calibrate_attack(self, progress: Progress) -> dict[str, Any]:
        calibration = dict(self.attack.calibrate(progress))
        if self.classifier.sha256:
            calibration["classifier_sha256"] = self.classifier.sha256
        plug_in = identify_plug_in(type(self.spec))
        if plug_in:
            calibration["plug_in"] = plug_in
        return calibration

    def choose_batch_size(self) -> int:
        return self.attack.choose_batch_size()

    def get_provenance(self, calibration: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return the provenance of the pairs that `run` generates with `calibration`."""
        return self.measurer.get_provenance() | {
            "calibration": self.calibration if calibration is None else calibration,
            "precision": str(self.classifier.dtype).removeprefix("torch."),
            "differences_from_original": self.attack.list_deviations(),
        }

    def run(
        self,
        photos: Sequence[Photo],
        progress: Progress = ignore_progress,
        calibration: dict[str, Any] | None = None,
    ) -> Iterator[Result]:
        """Yield one result for each photo, in order, as each batch finishes.

        `calibration` defaults to this generator's. Pass another generator's to continue its
        setting, since devices differ in the last digits.
        """
        check_photo_shapes(photos, side=SIZE)
        check_photo_classes(photos, self.classifier.class_count)
        if calibration is None:
            calibration = self.calibration
        self._check_calibration(calibration)
        start = 0
        while start < len(photos):
            stop = min(start + self._balance_batch_size(len(photos) - start), len(photos))
            batch_progress = _scale_progress(progress, start, stop, len(photos))
            try:
                results = self._run_batch(photos[start:stop], calibration, batch_progress)
            except torch.OutOfMemoryError:
                if stop - start == 1:
                    raise AttackError(
                        f"{self.device} has too little free memory for one photo. "
                        "Stop what else runs on it, or use another device."
                    ) from None
                self.batch_size = (stop - start) // 2
                continue
            start = stop
            yield from results

    def _check_calibration(self, calibration: dict[str, Any]) -> None:
        """Reject a `calibration` that was computed with another plug-in or other checkpoints."""
        check_same_plug_in(
            self.spec.name, calibration.get("plug_in"), self.calibration.get("plug_in")
        )
        for key, sha256 in self.calibration.items():
            if "_sha256" in key and calibration.get(key) != sha256:
                raise AttackError(
                    f"{self.spec.name}: the {key.removesuffix('_sha256')}'s checkpoint has changed "
                    f"since the setting's first pair (SHA-256 {sha256!s:.12}, expected "
                    f"{calibration.get(key)!s:.12}). Restore the file, or start a new setting."
                )

    def _balance_batch_size(self, photo_count: int) -> int:
        """Split `photo_count` evenly on a GPU, which a small last batch would leave mostly idle."""
        if self.device.type != "cuda":
            return self.batch_size
        batch_count = math.ceil(photo_count / self.batch_size)
        return math.ceil(photo_count / batch_count)

    def _run_batch(
        self, photos: Sequence[Photo], calibration: dict[str, Any], progress: Progress
    ) -> list[Result]:
        real = self.measurer.stack_photos(photos)
        real_logits = self.classifier.compute_logits(real)
        goal = build_goal(photos, real_logits, self.spec, self.measurer.seed)
        start_time = time.perf_counter()
        images, details = self.attack.perturb(real, goal, calibration, progress)
        self._check_images(real, images)
        pngs = map_in_threads(encode_png, devices.to_pixels(images.detach()))
        seconds = (time.perf_counter() - start_time) / len(photos)
        results = self.measurer.measure_images(photos, pngs)
        return [
            replace(result, seconds=seconds, details=attack_details | result.details)
            for result, attack_details in zip(results, details, strict=True)
        ]

    def _check_images(self, real: Tensor, images: Tensor) -> None:
        # A value outside this range would silently overflow when it is converted to uint8.
        if images.shape != real.shape or not ((images > -0.5) & (images < 255.5)).all():
            raise AttackError(
                f"{self.spec.name} must return images of its input's shape {tuple(real.shape)}, "
                "with values from 0 to 255."
            )
        if ((images.amax((1, 2, 3)) < 1.5) & (real.amax((1, 2, 3)) > MAX_BLACK_LEVEL)).any():
            raise AttackError(
                f"{self.spec.name} returned an image with values from 0 to 1, which would be "
                "stored as black. It must return values from 0 to 255: multiply them by 255."
            )


def _scale_progress(progress: Progress, start: int, stop: int, photo_count: int) -> Progress:
    """Map the progress of the batch `[start:stop]` onto that of all `photo_count` photos."""

    def report_progress(stage: str, batch_fraction: float) -> None:
        progress(stage, (start + batch_fraction * (stop - start)) / photo_count)

    return report_progress
