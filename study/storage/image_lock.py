"""A readers-writer lock on the image store, among all processes that share the database."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import Error, connection


@contextmanager
def acquire_image_lock(exclusive: bool) -> Iterator[bool]:
    """Yield whether the lock is held. Only a shared request waits. A dead process holds none."""
    if connection.vendor == "sqlite":
        # The directory itself is locked, which also works on a read-only file system.
        descriptor = os.open(settings.HOME, os.O_RDONLY)
        try:
            yield _lock_descriptor(descriptor, exclusive)
        finally:
            os.close(descriptor)
        return
    lock_function = "pg_try_advisory_lock" if exclusive else "pg_advisory_lock_shared"
    unlock_function = "pg_advisory_unlock" if exclusive else "pg_advisory_unlock_shared"
    if _call_advisory_function(lock_function) is False:
        yield False
        return
    try:
        yield True
    finally:
        # A lost connection has released its locks.
        with suppress(Error):
            _call_advisory_function(unlock_function)


def _lock_descriptor(descriptor: int, exclusive: bool) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
    except BlockingIOError:
        return False
    return True


def _call_advisory_function(name: str) -> object:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {name}(hashtext('whichreal images'))")
        return cursor.fetchone()[0]
