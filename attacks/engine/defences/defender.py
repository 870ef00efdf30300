"""Evaluating pairs under one defence."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy.stats import rankdata
from torch import Tensor

from attacks.engine import devices
from attacks.engine.cache import compute_cache_key, get_default_cache_directory, load_or_compute
from attacks.engine.classifiers.classifier import Classifier, load_classifier
from attacks.engine.defences import hu, squeezing
from attacks.engine.goals import build_goal
from attacks.engine.loop import Attack
from attacks.errors import AttackError
from attacks.images import Photo, Pixels
from attacks.results import DefenceResult, Progress, ignore_progress
from attacks.specs import SettingSpec
from attacks.specs.defences import Defence

Scores = NDArray[np.float32]

JPEG_QUALITY = 75
# Each takes a classifier, images and a seed, and returns `Defence.score_count` scores per image.
DETECTORS: dict[str, Callable[[Classifier, Tensor, int], Tensor]] = {
    "squeezing": squeezing.compute_scores,
    "hu": hu.compute_scores,
    "hu-full": partial(hu.compute_scores, include_c2u=True),
}


class Defender:
    """Applies `defence` to pairs that have the classifier and the goal of `spec`.

    A detector's thresholds come from `calibration_photos`, without the photo that it scores.
    """

    def __init__(
        self,
        defence: Defence,
        spec: SettingSpec,
        calibration_photos: Sequence[Photo] = (),
        *,
        device: str | None = None,
        seed: int = 0,
        cache_directory: Path | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        self.defence = defence
        self.spec = spec
        self.seed = seed
        self.device = devices.choose_device(device)
        self.model = defence.transfer_model or spec.model
        checkpoint = "" if defence.transfer_model else spec.checkpoint
        progress(f"Loading {self.model}", 0)
        self.classifier = load_classifier(self.model, self.device, checkpoint)
        self.batch_size = self.choose_batch_size()
        self.calibration_scores = self._load_calibration_scores(
            calibration_photos, cache_directory or get_default_cache_directory(), progress
        )

    def _load_calibration_scores(
        self, photos: Sequence[Photo], cache_directory: Path, progress: Progress
    ) -> dict[str, Scores]:
        """Return the detector's scores by photo digest; none if the defence has no detector."""
        defence = self.defence
        if not defence.score_count:
            return {}
        pixels_by_digest = {photo.digest: photo.pixels for photo in photos}
        digests = sorted(pixels_by_digest)
        if len(digests) < defence.min_photo_count:
            raise AttackError(
                f"{defence.title} needs {defence.min_photo_count} photos for its thresholds, but "
                f"has {len(digests)} distinct ones. Add calibration photos."
            )

        def score_photos() -> dict[str, Tensor]:
            images = [pixels_by_digest[digest] for digest in digests]
            return {"scores": self._compute_scores(images, progress, "Scoring real photos")}

        key = compute_cache_key(
            defence.name, self.model, self.classifier.sha256, self.seed, digests
        )
        scores = load_or_compute(cache_directory, key, score_photos)["scores"]
        return dict(zip(digests, scores.numpy(), strict=True))

    def choose_batch_size(self) -> int:
        return devices.choose_batch_size(self.device, Attack.cpu_batch_size, Attack.gpu_megabytes)

    def evaluate_pairs(
        self,
        photos: Sequence[Photo],
        images: Sequence[Pixels],
        progress: Progress = ignore_progress,
    ) -> list[DefenceResult]:
        """Evaluate one batch of adversarial `images`. `photos` have their labels and targets."""
        real_images = [photo.pixels for photo in photos]
        real_logits = self._compute_logits(real_images)
        logits = self._compute_logits(images)
        goal = build_goal(photos, real_logits, self.spec, self.seed)
        real_flags: Sequence[bool | None] = [None] * len(photos)
        flags = real_flags
        if self.defence.name == "jpeg":
            real_logits, real_flags = self._classify_compressed(real_images, real_logits)
            logits, flags = self._classify_compressed(images, logits)
        elif self.defence.score_count:
            real_flags = self._flag_scores(photos, self._get_real_scores(photos))
            flags = self._flag_scores(photos, self._compute_scores(images, progress).numpy())
        real_meets_goal = (goal.compute_confidence(real_logits) > 0).tolist()
        meets_goal = (goal.compute_confidence(logits) > 0).tolist()
        # JPEG is no detector: its flag only records that the top class changed.
        has_detector = self.defence.score_count > 0
        return [
            DefenceResult(
                success=meets_goal[index] and not (has_detector and flags[index]),
                already_fooled=real_meets_goal[index],
                flagged=flags[index],
                real_flagged=real_flags[index],
            )
            for index in range(len(photos))
        ]

    def _compute_logits(self, images: Sequence[Pixels]) -> Tensor:
        return self.classifier.compute_logits(devices.to_tensor(images, self.device))

    def _classify_compressed(
        self, images: Sequence[Pixels], uncompressed_logits: Tensor
    ) -> tuple[Tensor, list[bool]]:
        """Return the logits after JPEG compression, and whether each top class changed."""
        logits = self._compute_logits([compress_jpeg(pixels) for pixels in images])
        return logits, (logits.argmax(1) != uncompressed_logits.argmax(1)).tolist()

    def _get_real_scores(self, photos: Sequence[Photo]) -> Scores:
        if all(photo.digest in self.calibration_scores for photo in photos):
            return np.stack([self.calibration_scores[photo.digest] for photo in photos])
        return self._compute_scores([photo.pixels for photo in photos]).numpy()

    def _compute_scores(
        self,
        images: Sequence[Pixels],
        progress: Progress = ignore_progress,
        stage: str = "Scoring",
    ) -> Tensor:
        detector = DETECTORS[self.defence.name]
        scores = []
        for start in range(0, len(images), self.batch_size):
            progress(stage, start / len(images))
            batch = devices.to_tensor(images[start : start + self.batch_size], self.device)
            scores.append(detector(self.classifier, batch, self.seed).cpu())
        return torch.cat(scores)

    def _flag_scores(self, photos: Sequence[Photo], scores: Scores) -> list[bool]:
        """Rank each row of `scores` among the calibration photos, except the row's photo."""
        flags = []
        for photo, row in zip(photos, scores, strict=True):
            calibration_rows = [
                calibration_row
                for digest, calibration_row in self.calibration_scores.items()
                if digest != photo.digest
            ]
            flags.append(
                exceeds_rank_threshold(
                    row, np.array(calibration_rows), self.defence.false_alarm_rate
                )
            )
        return flags


def exceeds_rank_threshold(
    scores: Scores, calibration_scores: Scores, false_alarm_rate: float
) -> bool:
    """Return whether the highest rank of `scores` is in the top `false_alarm_rate` of all rows.

    The rows are `scores` and those of `calibration_scores`. Real photos are exchangeable, so the
    rate holds however few rows there are. An interpolated percentile would exceed it.
    """
    highest_ranks = rankdata(np.vstack([scores, calibration_scores]), "min", axis=0).max(1)
    return bool((highest_ranks >= highest_ranks[0]).mean() <= false_alarm_rate)


def compress_jpeg(pixels: Pixels) -> Pixels:
    """Return `pixels` after encoding them as a JPEG and decoding it."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=JPEG_QUALITY, subsampling="4:2:0")
    return np.asarray(Image.open(buffer))
