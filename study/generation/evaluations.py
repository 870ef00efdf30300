"""Queuing evaluations: pairs under a defence or on another classifier. No trial depends on them."""

import hashlib
from collections.abc import Sequence

from django.db.models import QuerySet

from attacks.specs.defences import DEFENCES, Defence
from study.authoring import locking
from study.errors import StudyError
from study.jobs import queue
from study.models import Evaluation, Job, Pair, Setting, Study

MIN_THRESHOLD_PHOTOS = max(defence.min_photo_count for defence in DEFENCES.values())
MAX_THRESHOLD_PHOTOS = 100


def get_threshold_digests(study: Study) -> dict[int, list[str]]:
    """Return, by setting id, the real images from which a detector's thresholds are computed."""
    digests = set(study.calibration_photos.values_list("image", flat=True))
    if len(digests) < MIN_THRESHOLD_PHOTOS:
        digests |= set(study.photos.values_list("image", flat=True))
    # Scores depend on size and sharpness, so a setting's supplied real images take precedence.
    return {
        setting_id: sorted(set(supplied_real.values()) or digests)[:MAX_THRESHOLD_PHOTOS]
        for setting_id, supplied_real in study.settings.values_list("pk", "supplied_real")
    }


def compute_fingerprint(digests: Sequence[str]) -> str:
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests else ""


def get_current_evaluations(study: Study) -> QuerySet[Evaluation]:
    """Return the evaluations, except those whose threshold photos have since changed."""
    fingerprints = {"", *map(compute_fingerprint, get_threshold_digests(study).values())}
    return Evaluation.objects.filter(pair__setting__study=study, calibrated_on__in=fingerprints)


def queue_missing_evaluations(study: Study, defences: Sequence[Defence]) -> int:
    """Queue the evaluations that are neither current nor queued, and return their count."""
    with locking.lock_study(study):
        pairs = Pair.objects.filter(setting__study=study).order_by("setting", "photo__name")
        expected = list(pairs.values_list("setting", "photo"))
        if not expected:
            raise StudyError(f"'{study.slug}' has no pairs yet. Generate them first.")
        evaluations = Evaluation.objects.filter(pair__in=pairs)
        evaluations.exclude(pk__in=get_current_evaluations(study)).delete()
        queued_count = 0
        for defence in defences:
            _require_threshold_photos(study, defence)
            finished = pairs.filter(evaluations__defence=defence.name).values_list(
                "setting", "photo"
            )
            queued_count += queue.queue_missing_items(
                study, Job.Kind.EVALUATE, expected, finished, defence.name
            )
    return queued_count


def _require_threshold_photos(study: Study, defence: Defence) -> None:
    setting_id, digests = min(get_threshold_digests(study).items(), key=lambda item: len(item[1]))
    if len(digests) < defence.min_photo_count:
        raise StudyError(
            f"{defence.title} needs {defence.min_photo_count} real photos for its thresholds, and "
            f"'{Setting.objects.get(pk=setting_id)}' has {len(digests)}. "
            "Add photos or calibration photos, or leave this defence out."
        )
