import logging
import os
import sys
import threading
import warnings
from argparse import SUPPRESS, ArgumentParser
from contextlib import nullcontext
from functools import partial
from typing import Any

from study.jobs import workers
from study.management import base
from study.worker.heartbeat import run_periodic_task
from study.worker.supervisor import run_background_services

HEARTBEAT_SECONDS = 5


class Command(base.Command):
    database = "create"

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_device_argument(parser)
        parser.add_argument("--attached", action="store_true", help=SUPPRESS)

    def handle(self, *_: Any, device: str | None, attached: bool, **__: Any) -> None:
        name = workers.get_worker_name()
        if attached:
            # The web server shares this machine, and has priority.
            os.nice(15)
            # Celery's advice against running as root names an option that `serve` does not have.
            warnings.filterwarnings("ignore", "You're running the worker with superuser")
            threading.Thread(target=_exit_with_parent, args=[name], daemon=True).start()
        else:
            logging.getLogger("study").setLevel(logging.INFO)
        workers.record_heartbeat(name, "starting")
        try:
            from attacks.engine import devices
            from attacks.engine.device_benchmark import measure_step_seconds
            from study.worker.tasks import app

            torch_device = devices.choose_device(device)
            devices.configure_malloc(torch_device)
            description = devices.describe_device(torch_device)
            step_seconds = measure_step_seconds(torch_device)
            app.conf.update(whichreal_device=device, whichreal_attached=attached)
            if not attached:
                self.write_line(f"Worker {name} is waiting for jobs, on {description}.")
            heartbeat = partial(workers.record_heartbeat, name, description, step_seconds)
            with (
                run_periodic_task(heartbeat, HEARTBEAT_SECONDS),
                nullcontext() if attached else run_background_services(with_worker=False),
            ):
                app.Worker(
                    pool_cls="solo",  # Tasks run in this process: CUDA does not survive a fork.
                    concurrency=1,
                    quiet=True,
                    loglevel="WARNING",
                    without_gossip=True,
                    without_mingle=True,
                    without_heartbeat=True,
                ).start()
        finally:
            workers.unregister_worker(name)


def _exit_with_parent(name: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    try:
        workers.unregister_worker(name)
    finally:
        os._exit(0)
