"""Periodic tasks on threads, so that a lease is also renewed during downloads and calibration."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import Error, connection

from study.data_collection import progress
from study.jobs import leases
from study.models import Job
from study.storage import retries

logger = logging.getLogger(__name__)


@contextmanager
def run_periodic_task(action: Callable[[], object], interval_seconds: float) -> Iterator[None]:
    """Call `action` now and after every `interval_seconds` of the block. Errors are only logged."""
    stop_event = threading.Event()

    def run_loop() -> None:
        while True:
            try:
                action()
            except (Error, OSError) as error:
                retries.handle_transient_error(error)
            except Exception:
                logger.exception("A periodic task failed. It runs again in %s s.", interval_seconds)
            if stop_event.wait(interval_seconds):
                connection.close()
                return

    thread = threading.Thread(target=run_loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


class LeaseLostError(Exception):
    """The job was cancelled, or another worker has claimed it."""


class Lease:
    """Carries a job's progress to the renewing thread, and the loss of its lease back.

    With `is_pausable`, the job blocks while many participants enrol.
    """

    def __init__(self, job: Job, is_pausable: bool = False) -> None:
        self.job = job
        self.stage = job.stage
        self.progress_fraction = 0.0
        self.is_lost = False
        self.is_pausable = is_pausable
        self.may_run = threading.Event()
        self.may_run.set()

    def renew(self) -> None:
        is_owned = leases.renew_lease(self.job, stage=self.stage, progress=self.progress_fraction)
        self.is_lost = not is_owned
        if is_owned and self.is_pausable and progress.is_enrolment_burst():
            self.may_run.clear()
        else:
            self.may_run.set()

    def report_preparation(self, stage: str, fraction: float) -> None:
        self.report_progress(f"{stage}: {fraction:.0%}" if fraction else stage, 0)

    def report_progress(self, stage: str, fraction: float) -> None:
        self.may_run.wait()
        if self.is_lost:
            raise LeaseLostError
        self.stage = stage
        self.progress_fraction = fraction
