"""Publishing jobs. The web process sends tasks by name, and so never imports torch."""

import logging
from collections.abc import Sequence

from django.conf import settings
from django.utils import timezone
from filelock import FileLock

from study.models import Job

logger = logging.getLogger(__name__)

# So that no page waits for thousands of messages. The sweeper publishes the rest.
MAX_PUBLISH_COUNT = 50


def publish_jobs(job_ids: Sequence[int]) -> None:
    """Send a message for each of the first MAX_PUBLISH_COUNT jobs. A failure is only logged."""
    if not job_ids:
        return
    from study.config.celery import RUN_JOB, app  # Slow to import, and most commands send nothing.

    job_ids = job_ids[:MAX_PUBLISH_COUNT]
    try:
        _declare_queue()
        with app.connection_for_write() as connection:
            for job_id in job_ids:
                app.send_task(RUN_JOB, [job_id], connection=connection)
        Job.objects.filter(pk__in=job_ids).update(sent_at=timezone.now())
    except Exception as error:  # Each transport has its own errors, and the sweeper sends again.
        logger.warning("The broker cannot be reached (%s). The jobs stay queued.", error)


def _declare_queue() -> None:
    """Create the embedded broker's tables under a lock: concurrent creation fails."""
    from study.config.celery import QUEUE, app

    if settings.EMBEDDED_BROKER:
        with FileLock(f"{settings.EMBEDDED_BROKER}.lock"), app.connection_for_write() as connection:
            connection.default_channel.queue_declare(QUEUE)


def purge_embedded_queue() -> None:
    """Delete every message, since this broker keeps delivered ones. The sweeper republishes."""
    from study.config.celery import QUEUE, app

    if settings.EMBEDDED_BROKER:
        _declare_queue()
        with app.connection_for_write() as connection:
            connection.default_channel.queue_purge(QUEUE)
        Job.objects.filter(state=Job.State.QUEUED).update(sent_at=None)
