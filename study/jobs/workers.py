"""Worker heartbeats, and recovery from stopped workers and lost messages."""

import os
import socket
from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from study.jobs import broker, leases
from study.models import Job, Worker

HEARTBEAT_TIMEOUT = timedelta(seconds=20)
REPUBLISH_DELAY = timedelta(seconds=5)


def get_worker_name(pid: int | None = None) -> str:
    return f"{socket.gethostname()}:{pid or os.getpid()}"


def get_live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(seen_at__gt=Now() - HEARTBEAT_TIMEOUT).order_by("name")


def record_heartbeat(worker_name: str, device: str, step_seconds: float | None = None) -> None:
    values = {"device": device, "step_seconds": step_seconds, "seen_at": Now()}
    # No transaction: a worker that is waiting for the CPU must not hold SQLite's lock meanwhile.
    if not Worker.objects.filter(name=worker_name).update(**values):
        Worker.objects.create(name=worker_name, **values)


def unregister_worker(worker_name: str, crashed: bool = False) -> None:
    """Requeue a stopped worker's job without waiting for its lease. A crash counts as a failure."""
    running_jobs = Job.objects.filter(state=Job.State.RUNNING, worker=worker_name)
    if crashed:
        leases.retry_jobs(running_jobs, "The worker died; it may have run out of memory.")
    else:
        leases.release_jobs(running_jobs)
    Worker.objects.filter(name=worker_name).delete()


def sweep_queue() -> None:
    """Requeue expired jobs, and publish the queued jobs whose message is unsent or seems lost."""
    leases.requeue_expired_jobs()
    queued = Job.objects.filter(state=Job.State.QUEUED).order_by("pk").values_list("pk", flat=True)
    job_ids = queued.filter(sent_at=None)
    busy_names = Job.objects.filter(state=Job.State.RUNNING).values("worker")
    # While every worker is busy, a long wait does not mean that a message was lost.
    if not job_ids.exists() and get_live_workers().exclude(name__in=busy_names).exists():
        job_ids = queued.filter(sent_at__lt=timezone.now() - REPUBLISH_DELAY)
    broker.publish_jobs(list(job_ids[: broker.MAX_PUBLISH_COUNT]))
