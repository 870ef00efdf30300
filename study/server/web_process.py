"""The WSGI entry point of each web process. This module is imported before Django is set up."""

import gc
import io
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpResponse
from django.template.loader import get_template
from django.urls import resolve
from ua_parser import parse_user_agent

from study.server.report_process import REPORT_PATH, ReportProcess

# Each thread has a database connection. More threads only contend for the GIL, unless they wait
# for SQLite's group commit or for S3. The admin has its own, so that an upload delays no trial.
PARTICIPANT_THREAD_COUNT = 4
WAITING_THREAD_COUNT = 12
ADMIN_THREAD_COUNT = 3


@cache
def get_django_application(host: str) -> WSGIHandler:
    """Set up Django to accept requests for `host`, and to exit when the parent process does."""
    application = get_wsgi_application()
    settings.ALLOWED_HOSTS.append(host)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return application


def load_application(host: str) -> WSGIApplication:
    """Return a WSGI application that reads each request, and then runs Django in a thread pool.

    Granian's many threads wait for slow clients, so that Django's few threads never do.
    """
    application = get_django_application(host)
    _fill_caches()
    report_process = ReportProcess(partial(get_django_application, host))
    # By default, a thread that holds a database lock waits up to 5 ms for the GIL per statement.
    sys.setswitchinterval(0.001)
    threads_wait = connection.vendor == "sqlite" or settings.STORAGE_URL
    thread_count = WAITING_THREAD_COUNT if threads_wait else PARTICIPANT_THREAD_COUNT
    participant_pool = ThreadPoolExecutor(thread_count)
    admin_pool = ThreadPoolExecutor(ADMIN_THREAD_COUNT)

    def call_django(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = application(environ, start_response)
        if not isinstance(response, HttpResponse):
            return response
        # This must run in the thread that owns the request's database connection.
        response.close()
        return [response.content]

    def dispatch_request(
        environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if REPORT_PATH.match(path) and environ["REQUEST_METHOD"] == "GET":
            return report_process.forward_request(environ, start_response)
        content_length = int(environ.get("CONTENT_LENGTH") or 0)
        if 0 < content_length <= settings.MAX_ANONYMOUS_BYTES:
            environ["wsgi.input"] = io.BytesIO(environ["wsgi.input"].read(content_length))
        pool = admin_pool if path.startswith("/admin/") else participant_pool
        return pool.submit(call_django, environ, start_response).result()

    return dispatch_request


def _fill_caches() -> None:
    """Import the views and compile templates and patterns, or the first enrolments would wait."""
    from study.authoring import texts

    resolve("/healthz")
    get_template("study/participate.html")
    texts.render_texts(texts.DEFAULTS)
    parse_user_agent("")
    # A full garbage collection over all these objects would stall every request.
    gc.freeze()


def _exit_with_parent() -> None:
    """Exit when the parent process ends, so that a killed server releases its port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
