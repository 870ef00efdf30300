"""Running the web server, for the commands `serve` and `demo`."""

import resource
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.staticfiles import finders

from study.config import data_directory
from study.errors import StudyError
from study.server import web_process
from study.trials import identities
from study.worker.supervisor import run_background_services

ORIGIN_FILE = data_directory.DATA_DIRECTORY / "last-address"
ALL_INTERFACES = ("0.0.0.0", "::")
# These threads start on demand, and only wait for a client or for Django.
CONNECTION_THREAD_COUNT = 256
MAX_CONNECTIONS = 4096
TRIAL_STATIC_PATH = "study/trials"


def create_first_user() -> bool:
    if User.objects.exists():
        return False
    User.objects.create_superuser("admin", password=get_first_password())
    return True


def get_first_password() -> str:
    return data_directory.get_or_create_secret("first-password", byte_count=12)


def read_last_origin() -> str:
    """Return the origin of the latest server, for the links that other commands print."""
    return ORIGIN_FILE.read_text() if ORIGIN_FILE.exists() else "http://127.0.0.1:8000"


def _resolve_address(host: str, port: int) -> tuple[str, int]:
    """Return a free IP address and port. Granian accepts no host name, and shares a used port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            address: tuple[str, int] = probe.getsockname()[:2]
    except OSError as error:
        raise StudyError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another with --port."
        ) from None
    return address


@contextmanager
def open_server(
    host: str, port: int, with_worker: bool, process_count: int = 1
) -> Iterator[tuple[str, Callable[[Callable[[], None]], None]]]:
    """Yield the server's origin, and a function that serves until SIGINT or SIGTERM.

    That function calls its argument, `on_ready`, once the server responds.
    """
    from granian import Granian
    from granian.constants import HTTPModes, Interfaces
    from granian.log import LogLevels

    address, port = _resolve_address(host, port)
    host = "127.0.0.1" if host in ALL_INTERFACES else host
    url_host = f"[{host}]" if ":" in host else host
    # Each participant's browser keeps a few connections open.
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    server = Granian(
        web_process.__name__,
        address=address,
        port=port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        workers=process_count,
        blocking_threads=CONNECTION_THREAD_COUNT,
        backlog=MAX_CONNECTIONS,
        backpressure=MAX_CONNECTIONS,
        # Granian serves the trial page's scripts without entering Python.
        static_path_route=[f"{settings.STATIC_URL}{TRIAL_STATIC_PATH}"],
        static_path_mount=[Path(str(finders.find(TRIAL_STATIC_PATH)))],
        static_path_expires=0,
        respawn_failed_workers=True,
        respawn_interval=0,
        workers_kill_timeout=2,
        log_level=LogLevels.error,
    )

    def run_server(on_ready: Callable[[], None]) -> None:
        arguments = [f"{url_host}:{port}", on_ready]
        threading.Thread(target=_wait_for_server, args=arguments, daemon=True).start()
        loader = partial(web_process.load_application, url_host)
        server.serve(target_loader=loader, wrap_loader=False)

    identities.migrate_unkeyed_hashes()
    ORIGIN_FILE.write_text(f"http://{url_host}:{port}")
    with run_background_services(with_worker):
        yield settings.PUBLIC_URL or read_last_origin(), run_server


def _wait_for_server(netloc: str, on_ready: Callable[[], None]) -> None:
    while True:
        try:
            with closing(HTTPConnection(netloc)) as connection:
                connection.request("GET", "/healthz")
                connection.getresponse()
        except (OSError, HTTPException):
            time.sleep(0.05)
        else:
            return on_ready()
