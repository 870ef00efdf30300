"""Queuing, cancelling and monitoring jobs of any kind."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import Count, Q, QuerySet

from study.jobs import broker
from study.models import Job, Setting, Study
from study.storage.batches import split_into_batches

# Small enough that results appear steadily and a crash loses little.
PHOTOS_PER_CPU_JOB = 4

# A setting's id and a photo's id.
WorkItem = tuple[int, int]


def filter_jobs(study: Study, kind: Job.Kind) -> QuerySet[Job]:
    return Job.objects.filter(setting__study=study, kind=kind)


def queue_missing_items(
    study: Study,
    kind: Job.Kind,
    expected: Iterable[WorkItem],
    finished: Iterable[WorkItem] = (),
    defence: str = "",
) -> int:
    """Queue the `expected` items that are neither `finished` nor queued, and return their count.

    Ended jobs are deleted first, so failed and cancelled work is retried. Pass `finished` as an
    unevaluated QuerySet, or a job that ends meanwhile is repeated. Hold the study's row lock.
    """
    jobs = filter_jobs(study, kind)
    jobs.exclude(state__in=Job.ACTIVE_STATES).delete()
    covered = {*finished, *jobs.filter(defence=defence).values_list("setting", "photos")}
    photo_ids_by_setting = defaultdict(list)
    for setting_id, photo_id in expected:
        if (setting_id, photo_id) not in covered:
            photo_ids_by_setting[setting_id].append(photo_id)
    create_jobs(kind, photo_ids_by_setting, defence)
    return sum(map(len, photo_ids_by_setting.values()))


def create_jobs(kind: str, photo_ids_by_setting: Mapping[int, list[int]], defence: str) -> None:
    """Insert the jobs, and publish them when the caller's transaction commits."""
    batches = [
        (Job(kind=kind, setting_id=setting_id, defence=defence), batch)
        for setting_id, photo_ids in photo_ids_by_setting.items()
        for batch in split_into_batches(photo_ids, PHOTOS_PER_CPU_JOB)
    ]
    jobs = Job.objects.bulk_create(job for job, _ in batches)
    Job.photos.through.objects.bulk_create(
        Job.photos.through(job_id=job.pk, photo_id=photo_id)
        for job, batch in batches
        for photo_id in batch
    )
    transaction.on_commit(lambda: broker.publish_jobs([job.pk for job in jobs]))


def cancel_jobs(settings: QuerySet[Setting], *conditions: Q) -> None:
    """Cancel the active jobs of `settings`. A running job stops when it next renews its lease."""
    jobs = Job.objects.filter(*conditions, setting__in=settings, state__in=Job.ACTIVE_STATES)
    jobs.update(state=Job.State.CANCELLED)


def cancel_study_jobs(study: Study, kind: Job.Kind) -> None:
    cancel_jobs(study.settings.all(), Q(kind=kind))


def dismiss_failed_jobs(study: Study, *conditions: Q) -> None:
    """Stop showing the errors of the failed jobs that match, because their input has changed."""
    jobs = Job.objects.filter(*conditions, setting__study=study, state=Job.State.FAILED)
    jobs.update(state=Job.State.CANCELLED)


@dataclass(kw_only=True)
class QueueStatus:
    # The work items of queued and running jobs.
    pending_count: int = 0
    # The work items of running jobs, weighted by each job's progress.
    running_count: float = 0
    stage: str = ""
    errors: list[str] = field(default_factory=list)

    def add_job(self, job: Mapping[str, Any]) -> None:
        """Count one row of `list_unfinished_jobs`."""
        if job["state"] == Job.State.FAILED:
            self.errors = sorted({*self.errors, job["error"]})
            return
        self.pending_count += job["photo_count"]
        if job["state"] == Job.State.RUNNING:
            self.running_count += job["progress"] * job["photo_count"]
            self.stage = "The worker is silent" if job["in_grace_period"] else job["stage"]


def list_unfinished_jobs(study: Study, kind: Job.Kind) -> list[Mapping[str, Any]]:
    jobs = filter_jobs(study, kind).filter(state__in=[*Job.ACTIVE_STATES, Job.State.FAILED])
    rows = jobs.values("pk", "setting", "state", "progress", "stage", "in_grace_period", "error")
    return list(rows.annotate(photo_count=Count("photos")))


def get_queue_status(study: Study, kind: Job.Kind) -> QueueStatus:
    status = QueueStatus()
    for job in list_unfinished_jobs(study, kind):
        status.add_job(job)
    return status
