"""Storing what a job has computed."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from django.db.models import Q

from attacks.results import DefenceResult, Result
from study.jobs import leases
from study.models import Evaluation, Job, Pair, Photo, Setting
from study.storage import image_cleanup, image_store


def get_or_set_calibration(job: Job, calibration: dict[str, Any]) -> dict[str, Any]:
    """Return the setting's stored calibration. If it has none, store `calibration` first.

    Devices differ in the last digits, and all pairs of a setting must share one calibration.
    """
    setting = Setting.objects.filter(pk=job.setting_id)
    uncalibrated = setting.filter(calibration__isnull=True, jobs__in=leases.filter_owned_job(job))
    uncalibrated.update(calibration=calibration)
    return setting.values_list("calibration", flat=True).first() or calibration


@image_cleanup.protect_images()
def store_pairs(job: Job, results: Mapping[Photo, Result], provenance: dict[str, Any]) -> None:
    pairs = {}
    saved = image_store.map_images(lambda photo: image_store.save_png(results[photo].png), results)
    for photo, digest in saved:
        real_digest = job.setting.get_real_digest(photo)
        digests = {"real_sha256": real_digest, "adversarial_sha256": digest}
        pairs[photo.pk] = Pair(
            setting_id=job.setting_id,
            photo=photo,
            image=digest,
            real_image=real_digest,
            provenance=provenance | results[photo].details | digests,
            **_get_pair_fields(results[photo]),
        )
    # A job may only have restored the image of an existing pair, whose row then stays.
    leases.finish_job(job, Pair, pairs, ~Q(pairs__setting=job.setting_id))


def _get_pair_fields(result: Result) -> dict[str, Any]:
    fields = {
        key: value for key, value in result.to_row().items() if key not in result.extra_metrics
    }
    # JSON has no infinity or NaN, so such a value counts as not measured.
    finite = {name: value for name, value in result.extra_metrics.items() if math.isfinite(value)}
    return fields | {"extra_metrics": finite}


def store_evaluations(job: Job, results: Mapping[Pair, DefenceResult], calibrated_on: str) -> None:
    fields = {"defence": job.defence, "calibrated_on": calibrated_on}
    evaluations = {
        pair.photo_id: Evaluation(pair=pair, **fields, **asdict(result))
        for pair, result in results.items()
    }
    leases.finish_job(job, Evaluation, evaluations)
