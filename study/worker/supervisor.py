"""The background services of `serve`, `worker` and `--wait`: a local worker and the sweeper."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from django.conf import settings

from study.config.hosts import is_process_running
from study.jobs import broker, workers
from study.models import Worker
from study.storage import erasure, image_cleanup
from study.worker.heartbeat import run_periodic_task

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 2
IMAGE_CLEANUP_SECONDS = 10
# A worker that cannot start at all must not be restarted in a tight loop.
RESTART_SECONDS = 15


class WorkerSupervisor:
    """A supervised worker process. With `standby`, it starts only if no other worker is alive."""

    def __init__(self, standby: bool) -> None:
        self.standby = standby
        self.process: subprocess.Popen[bytes] | None = None
        self.earliest_start_time = time.monotonic()

    def _start_process(self) -> None:
        self.earliest_start_time = time.monotonic() + RESTART_SECONDS
        # The worker exits when its stdin closes, which also happens if this process is killed.
        # A new process group keeps Ctrl-C from reaching it first. A new session would get its own
        # scheduling group on Linux, and so a full share of the CPU whatever its niceness.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "study.management.main", "worker", "--attached"],
            # The same import path, also when `manage.py` runs from a bare checkout.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            process_group=0,
        )

    def ensure_running(self) -> None:
        if self.process and (exit_status := self.process.poll()) is not None:
            workers.unregister_worker(workers.get_worker_name(self.process.pid), crashed=True)
            logger.warning("The worker ended with status %s. Restarting.", exit_status)
            self.process = None
        if self.process or time.monotonic() < self.earliest_start_time:
            return
        if not (self.standby and workers.get_live_workers().exists()):
            self._start_process()

    def stop_process(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            workers.unregister_worker(workers.get_worker_name(self.process.pid))


@contextmanager
def run_background_services(with_worker: bool, standby: bool = False) -> Iterator[None]:
    broker.purge_embedded_queue()
    _unregister_dead_workers()
    with ExitStack() as stack:
        directory_descriptor = os.open(settings.HOME, os.O_RDONLY)
        stack.callback(os.close, directory_descriptor)
        tasks: list[tuple[Callable[[], object], float]] = [
            (partial(_exit_if_directory_is_missing, directory_descriptor), SWEEP_SECONDS),
            (workers.sweep_queue, SWEEP_SECONDS),
            (erasure.purge_if_pending, SWEEP_SECONDS),
            (image_cleanup.delete_released_images, IMAGE_CLEANUP_SECONDS),
        ]
        if with_worker:
            supervisor = WorkerSupervisor(standby)
            stack.callback(supervisor.stop_process)
            tasks.append((supervisor.ensure_running, SWEEP_SECONDS))
        for action, interval_seconds in tasks:
            stack.enter_context(run_periodic_task(action, interval_seconds))
        yield


def _exit_if_directory_is_missing(directory_descriptor: int) -> None:
    """Terminate this process if the open data directory is no longer at `settings.HOME`.

    Rows would go to the moved database, which is still open, and images to the old path.
    """
    with suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(directory_descriptor), settings.HOME.stat()):
            return
    logger.error(
        "The data directory %s was moved or deleted, so whichreal stops. "
        "Set WHICHREAL_HOME to its new path and run the command again.",
        settings.HOME,
    )
    os.kill(os.getpid(), signal.SIGTERM)


def _unregister_dead_workers() -> None:
    """Requeue the jobs of this host's killed workers now, rather than when their leases expire."""
    for name in list(Worker.objects.values_list("name", flat=True)):
        pid = int(name.rpartition(":")[2])
        if name == workers.get_worker_name(pid) and not is_process_running(pid):
            workers.unregister_worker(name)
