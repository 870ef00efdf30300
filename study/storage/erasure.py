"""Removing deleted rows from SQLite's files, where they outlast the transaction that deletes them.

`PRAGMA secure_delete` is not enough: rebalancing a table leaves copies of rows in its pages.
"""

import logging
import time
from pathlib import Path

from django.conf import settings
from django.db import OperationalError, connection, transaction

from study.storage.transactions import open_write_transaction

logger = logging.getLogger(__name__)

# A purge blocks all writers, so a process spends at most this fraction of its time on purges.
MAX_PURGE_TIME_FRACTION = 0.05
# A checkpoint waits for readers, and a backup reads for long.
CHECKPOINT_TIMEOUT_MS = 200

_next_purge_time = 0.0


def purge_after_commit() -> None:
    """Schedule a purge of what the current write transaction deletes or overwrites."""
    if connection.vendor == "sqlite":
        _get_marker_path().touch()
        transaction.on_commit(_purge_database)


def purge_if_pending() -> None:
    """Run a purge that was postponed, or that a crash prevented."""
    if connection.vendor == "sqlite" and _get_marker_path().exists():
        with open_write_transaction():
            purge_after_commit()


def _purge_database() -> None:
    """Rebuild the database and truncate its write-ahead log. The write lock is still held."""
    global _next_purge_time
    start_time = time.monotonic()
    if start_time < _next_purge_time:
        return
    try:
        # While a reader blocks the checkpoint, each VACUUM would only lengthen the log.
        if _truncate_log():
            connection.cursor().execute("VACUUM")
            if _truncate_log():
                _get_marker_path().unlink(missing_ok=True)
    except OperationalError as error:
        logger.warning("Erased rows are still in the database file; VACUUM failed: %s", error)
    _next_purge_time = start_time + (time.monotonic() - start_time) / MAX_PURGE_TIME_FRACTION


def _truncate_log() -> bool:
    with connection.cursor() as cursor:
        (timeout_ms,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {CHECKPOINT_TIMEOUT_MS}")
        try:
            is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {timeout_ms}")
    return not is_busy


def _get_marker_path() -> Path:
    return Path(settings.HOME, "purge-pending")
