"""The `--wait` option of the commands that queue jobs."""

import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from django.conf import settings

from attacks.results import Progress
from study.errors import StudyError
from study.generation.pairs import get_generation_status
from study.jobs import queue, workers
from study.management import base
from study.models import Job, Study
from study.storage.retries import retry_on_transient_error
from study.worker.supervisor import run_background_services

POLL_SECONDS = 0.5


def add_wait_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--wait",
        action="store_true",
        help="Show progress until it is done. On the embedded broker, start a worker if none runs.",
    )


def warn_if_no_worker(command: base.Command, study: Study, kind: Job.Kind) -> None:
    if queue.get_queue_status(study, kind).pending_count and not workers.get_live_workers():
        command.write_warning(
            "No worker is running. Start 'whichreal serve' or 'whichreal worker'."
        )


@contextmanager
def ensure_worker(study: Study, kind: Job.Kind) -> Iterator[Progress]:
    """Yield a progress bar. On the embedded broker, start a worker as soon as no other is alive."""
    pending_count = queue.get_queue_status(study, kind).pending_count
    with_worker = bool(pending_count and settings.EMBEDDED_BROKER)
    with run_background_services(with_worker, standby=True), base.open_progress_bar() as progress:
        yield progress


def wait_for_jobs(study: Study, kind: Job.Kind, stage: str, progress: Progress) -> list[str]:
    """Report progress as `stage` until no job of `kind` is active. Return the jobs' errors."""
    total_count = 0
    while True:
        status = retry_on_transient_error(partial(queue.get_queue_status, study, kind))
        if not status.pending_count:
            return status.errors
        total_count = max(total_count, status.pending_count)
        fraction = 1 - (status.pending_count - status.running_count) / total_count
        has_worker = retry_on_transient_error(workers.get_live_workers().exists)
        progress(stage if has_worker else "Waiting for a worker", fraction)
        time.sleep(POLL_SECONDS)


def wait_for_pairs(study: Study, progress: Progress) -> None:
    """Wait for the generation jobs, and raise StudyError if a setting still lacks pairs."""
    wait_for_jobs(study, Job.Kind.GENERATE, "Making pairs", progress)
    if errors := [
        f"{status.setting} has {status.generated_count} of {status.expected_count} pairs. "
        f"{status.error or 'The rest were not made.'}"
        for status in retry_on_transient_error(partial(get_generation_status, study))
        if status.generated_count < status.expected_count
    ]:
        raise StudyError("\n".join(errors))
