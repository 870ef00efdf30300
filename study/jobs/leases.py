"""A job's states from claim to end. Each change is a conditional UPDATE, so a race has one winner.

Leases use the database's clock, because the workers' clocks may differ.
"""

from collections.abc import Mapping
from datetime import timedelta

from django.db.models import F, Model, Q, QuerySet
from django.db.models.functions import Now

from study.jobs import queue
from study.models import Job
from study.storage.transactions import open_write_transaction

LEASE_DURATION = timedelta(seconds=20)
LEASE_GRACE_PERIOD = timedelta(seconds=5)
MAX_ATTEMPTS = 3


@open_write_transaction()
def claim_job(job_id: int, worker_name: str) -> Job | None:
    """Lease the job to `worker_name`. Return None for a duplicate message or a cancelled job."""
    is_claimed = Job.objects.filter(pk=job_id, state=Job.State.QUEUED).update(
        state=Job.State.RUNNING,
        attempt=F("attempt") + 1,
        worker=worker_name,
        lease_until=Now() + LEASE_DURATION,
        in_grace_period=False,
        stage="Starting",
        progress=0,
    )
    return Job.objects.select_related("setting__study").get(pk=job_id) if is_claimed else None


def filter_owned_job(job: Job) -> QuerySet[Job]:
    """Select `job`, unless it has ended or another worker has claimed it."""
    return Job.objects.filter(pk=job.pk, state=Job.State.RUNNING, attempt=job.attempt)


def _filter_queued_group(job: Job) -> QuerySet[Job]:
    """Select the queued jobs that differ from `job` only in their photos."""
    return Job.objects.filter(
        kind=job.kind, setting=job.setting_id, defence=job.defence, state=Job.State.QUEUED
    )


def renew_lease(job: Job, **changes: object) -> bool:
    """Extend the lease and set the fields in `changes`. Return False if the lease is lost."""
    lease = {"lease_until": Now() + LEASE_DURATION, "in_grace_period": False}
    return bool(filter_owned_job(job).update(**lease, **changes))


@open_write_transaction()
def resize_job(job: Job, photo_count: int) -> None:
    """Fit `job` to `photo_count` photos: requeue its surplus, or absorb jobs of its group."""
    if not renew_lease(job):
        return
    photo_ids = list(job.photos.order_by("name").values_list("pk", flat=True))
    if surplus_ids := photo_ids[photo_count:]:
        job.photos.remove(*surplus_ids)
        queue.create_jobs(job.kind, {job.setting_id: surplus_ids}, job.defence)
        return
    # A job that has failed is never merged, so that its failures count against it alone.
    capacity = 0 if job.failures else photo_count - len(photo_ids)
    candidates = _filter_queued_group(job).filter(failures=0).order_by("pk")
    absorbed_ids = []
    for candidate in candidates.select_for_update(skip_locked=True)[:capacity]:
        capacity -= candidate.photos.count()
        if capacity < 0:
            break
        absorbed_ids.append(candidate.pk)
    Job.photos.through.objects.filter(job__in=absorbed_ids).update(job=job)
    Job.objects.filter(pk__in=absorbed_ids).delete()


@open_write_transaction()
def finish_job(
    job: Job, model: type[Model], rows_by_photo_id: Mapping[int, Model], *photo_conditions: Q
) -> None:
    """Mark `job` as done and insert its results into `model`'s table, unless its lease is lost.

    A row is skipped if its photo has been deleted, or does not match `photo_conditions`.
    """
    if filter_owned_job(job).update(state=Job.State.DONE, progress=1):
        photo_ids = set(job.photos.filter(*photo_conditions).values_list("pk", flat=True))
        rows = [row for photo_id, row in rows_by_photo_id.items() if photo_id in photo_ids]
        model._default_manager.bulk_create(rows)


@open_write_transaction()
def fail_job_group(job: Job, error: str) -> None:
    """Fail `job` and the queued jobs of its group, after an error that no retry can fix."""
    if filter_owned_job(job).update(state=Job.State.FAILED, error=error):
        _filter_queued_group(job).update(state=Job.State.FAILED, error=error)


def release_jobs(running_jobs: QuerySet[Job]) -> None:
    """Requeue `running_jobs` without counting a failure."""
    running_jobs.update(state=Job.State.QUEUED, sent_at=None)


def retry_jobs(running_jobs: QuerySet[Job], error: str) -> None:
    """Count a failure and requeue `running_jobs`. At MAX_ATTEMPTS, a job fails with `error`."""
    running_jobs.filter(failures__gte=MAX_ATTEMPTS - 1).update(
        state=Job.State.FAILED, error=f"Given up after {MAX_ATTEMPTS} attempts. {error}"
    )
    running_jobs.update(state=Job.State.QUEUED, failures=F("failures") + 1, sent_at=None)


def requeue_expired_jobs() -> None:
    expired_jobs = Job.objects.filter(state=Job.State.RUNNING, lease_until__lt=Now())
    if expired_jobs.exists():
        # A database outage expires every lease. So a worker first gets a grace period in which to
        # renew, which starts only when the database accepts writes again.
        expired_jobs.filter(in_grace_period=False).update(
            in_grace_period=True, lease_until=Now() + LEASE_GRACE_PERIOD
        )
        retry_jobs(expired_jobs, "The worker stopped answering; it may have run out of memory.")
