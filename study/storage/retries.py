"""Transient errors: an unreachable database or image store, or a full disk."""

import errno
import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from cachetools import TTLCache, cached
from django.db import InterfaceError, OperationalError, connection

logger = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_DELAY_SECONDS = 2


def is_transient_error(error: BaseException) -> bool:
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_disk_full or isinstance(error, OperationalError | InterfaceError | ConnectionError)


def handle_transient_error(error: BaseException) -> None:
    """Log `error`, and close this thread's database connection so that a retry reconnects."""
    _log_warning(" ".join(str(error).split()))
    connection.close()


# The cache logs each cause once in 10 seconds, however many requests are retried.
@cached(TTLCache(32, ttl=10), lock=threading.Lock())
def _log_warning(cause: str) -> None:
    logger.warning("The database or the storage is down or full (%s).", cause)


def retry_on_transient_error(action: Callable[[], T]) -> T:
    while True:
        try:
            return action()
        except Exception as error:
            if not is_transient_error(error):
                raise
            handle_transient_error(error)
            time.sleep(RETRY_DELAY_SECONDS)
