"""Queuing a study's missing pairs, and the status of each setting."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from django.db.models import Avg, Count, F, Q

from attacks.metrics import METRICS
from study.analysis.success import compute_success_rate
from study.authoring import locking
from study.authoring.photos import get_reserved_photo_ids
from study.errors import StudyError
from study.jobs import queue
from study.models import Job, Pair, Setting, Study

MAX_CALIBRATION_PHOTOS = 1000


def queue_missing_pairs(study: Study) -> int:
    """Queue the pairs that neither exist nor are queued, and return their count."""
    with locking.lock_draft_study(study):
        photo_ids = dict(study.photos.order_by("name").values_list("name", "pk"))
        settings = study.settings.values_list("pk", "skipped_photos")
        skipped_names = {setting_id: set(names) for setting_id, names in settings}
        if not photo_ids or not settings:
            missing = "settings" if photo_ids else "photos"
            raise StudyError(f"'{study.slug}' has no {missing} yet. Add at least one.")
        _reset_calibrations(study)
        expected = [
            (setting_id, photo_id)
            for setting_id in skipped_names
            for name, photo_id in photo_ids.items()
            if name not in skipped_names[setting_id]
        ]
        finished = Pair.objects.filter(setting__study=study).values_list("setting", "photo")
        return queue.queue_missing_items(study, Job.Kind.GENERATE, expected, finished)


def _reset_calibrations(study: Study) -> None:
    """Assign the current photos for calibration to each setting with no pair and no active job."""
    photos = study.photos.order_by("image").values("name", "image", "label", "target")
    digests = study.calibration_photos.order_by("image").values_list("image", flat=True)
    calibrated_on = {
        "photos": list(photos[:MAX_CALIBRATION_PHOTOS]),
        "others": list(digests[:MAX_CALIBRATION_PHOTOS]),
    }
    active_jobs = queue.filter_jobs(study, Job.Kind.GENERATE).filter(state__in=Job.ACTIVE_STATES)
    unstarted = study.settings.filter(pairs=None).exclude(pk__in=active_jobs.values("setting"))
    unstarted.update(calibrated_on=calibrated_on, calibration=None)


@dataclass
class SettingStatus(queue.QueueStatus):
    """The status of one setting's generation jobs, and a summary of its pairs so far."""

    setting: Setting
    expected_count: int
    generated_count: int = 0
    seconds: float | None = None
    # As in the report, the remaining fields cover only the pairs of main trials.
    confidence: float | None = None
    metrics: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(METRICS))
    success_rate: float | None = None
    already_fooled_count: int = 0
    # The classifier's accuracy on the real images that came with a label.
    accuracy: float | None = None

    @property
    def progress_count(self) -> float:
        return self.generated_count + self.running_count

    @property
    def error(self) -> str:
        return " ".join(self.errors)


def get_generation_status(study: Study) -> list[SettingStatus]:
    photo_count = study.photos.count()
    statuses = {
        setting.pk: SettingStatus(setting, photo_count - len(setting.skipped_photos))
        for setting in study.settings.defer(*Setting.DEFERRED_FIELDS)
    }
    # Jobs before pairs: a job that ends between the queries then counts as pending, not missing.
    for job in queue.list_unfinished_jobs(study, Job.Kind.GENERATE):
        statuses[job["setting"]].add_job(job)
    is_main = Q(left_out=False) & ~Q(photo__in=list(chain(*get_reserved_photo_ids(study))))
    pairs = Pair.objects.filter(setting__in=statuses)
    outcomes = defaultdict[int, list[tuple[bool, bool]]](list)
    groups = pairs.filter(is_main).values_list("setting", "success", "already_fooled")
    for setting_id, success, already_fooled, count in groups.annotate(Count("pk")):
        outcomes[setting_id] += [(success, already_fooled)] * count
    summaries: Any = pairs.values("setting").annotate(
        generated_count=Count("pk"),
        already_fooled_count=Count("pk", filter=is_main & Q(already_fooled=True)),
        labelled_count=Count("photo__label", filter=is_main),
        correct_count=Count("pk", filter=is_main & Q(real_prediction=F("photo__label"))),
        mean_seconds=Avg("seconds"),
        mean_confidence=Avg("confidence", filter=is_main),
        **{f"mean_{name}": Avg(Pair.select_metric(name), filter=is_main) for name in METRICS},
    )
    for summary in summaries:
        status = statuses[summary["setting"]]
        status.generated_count = summary["generated_count"]
        status.seconds = summary["mean_seconds"]
        status.confidence = summary["mean_confidence"]
        status.metrics = {name: summary[f"mean_{name}"] for name in METRICS}
        status.success_rate = compute_success_rate(outcomes[summary["setting"]])
        status.already_fooled_count = summary["already_fooled_count"]
        if summary["labelled_count"]:
            status.accuracy = summary["correct_count"] / summary["labelled_count"]
    return list(statuses.values())
