"""A subprocess that renders reports and plans, and exits when it is idle.

scipy and matplotlib would take a web process past 200 MB, and compete with trials for its GIL.
"""

import multiprocessing
import os
import re
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from io import BytesIO
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment
from wsgiref.util import FileWrapper

REPORT_PATH = re.compile(r"/admin/study/study/(planner|\d+/report)/")
IDLE_TIMEOUT_SECONDS = 300
CHUNK_BYTES = 2**20
NICENESS = 5


class ReportProcess:
    def __init__(self, get_application: Callable[[], Any]) -> None:
        self.get_application = get_application
        self.lock = threading.Lock()
        self.executor: ProcessPoolExecutor | None = None
        self.idle_timer = threading.Timer(IDLE_TIMEOUT_SECONDS, self._stop_process)

    def forward_request(
        self, environ: WSGIEnvironment, start_response: StartResponse
    ) -> FileWrapper:
        """Handle a GET request in the subprocess, which is started if it is not running."""
        variables = {key: value for key, value in environ.items() if isinstance(value, str)}
        # The body goes through a file, since a bundle may have gigabytes.
        body = tempfile.NamedTemporaryFile()  # noqa: SIM115  The server closes it.
        with self.lock:
            self.idle_timer.cancel()
            self.executor = self.executor or ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn"), os.nice, (NICENESS,)
            )
            try:
                future = self.executor.submit(
                    _write_response, self.get_application, variables, body.name
                )
                start_response(*future.result())
            except BrokenExecutor:
                self.executor = None
                start_response("503 Service Unavailable", [("Content-Type", "text/plain")])
                body.write(b"The report's process died; it may have run out of memory.")
            self.idle_timer = threading.Timer(IDLE_TIMEOUT_SECONDS, self._stop_process)
            self.idle_timer.daemon = True
            self.idle_timer.start()
        body.seek(0)
        return FileWrapper(body, CHUNK_BYTES)

    def _stop_process(self) -> None:
        with self.lock:
            if self.executor:
                self.executor.shutdown()
            self.executor = None


def _write_response(
    get_application: Callable[[], Any], variables: WSGIEnvironment, path: str
) -> list[Any]:
    """Write the response's body to `path`, and return the arguments for `start_response`."""
    status_and_headers: list[Any] = []
    start_response: Any = lambda *arguments: status_and_headers.extend(arguments)  # noqa: E731
    response = get_application()(variables | {"wsgi.input": BytesIO()}, start_response)
    with Path(path).open("wb") as file:
        file.writelines(response)
    response.close()
    return status_and_headers
