"""The database owns each job; a message only wakes a worker, so it may be lost or repeated."""

import socket

from celery import Celery
from django.conf import settings

RUN_JOB = "whichreal.run_job"
QUEUE = "whichreal"
REDIS_TIMEOUT_SECONDS = 5

# Celery's Django fix-up would run the system checks and close connections that are in use.
app = Celery("whichreal", broker=settings.BROKER_URL, fixups=[])
app.conf.update(
    task_default_queue=QUEUE,
    task_ignore_result=True,
    # A broker that is down must not block a page: the sweeper sends the message later.
    task_publish_retry=False,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    # With late acks a busy worker reserves nothing that an idle one could run.
    task_acks_late=True,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
)
if settings.BROKER_URL.startswith(("redis", "sentinel")):
    # An acknowledgement that fails while Redis is down never frees its prefetch slot, so any limit
    # would stop the worker permanently. A solo worker still takes nothing from Redis during a job.
    app.conf.worker_prefetch_multiplier = 0
    # A Redis host that loses power closes no connection.
    app.conf.broker_transport_options = {
        "socket_timeout": REDIS_TIMEOUT_SECONDS,
        "socket_connect_timeout": REDIS_TIMEOUT_SECONDS,
        "socket_keepalive": True,
        "socket_keepalive_options": {
            getattr(socket, name): REDIS_TIMEOUT_SECONDS
            for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL")
            if hasattr(socket, name)
        },
    }
