"""Write transactions. `open_write_transaction` opens every one, also those of a group commit."""

import fcntl
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from django.conf import settings
from django.db import OperationalError, connection, transaction

T = TypeVar("T")
PendingWrite = tuple[Callable[[], Any], Future[Any]]

_pending_writes: deque[PendingWrite] = deque()
_writer_thread = ThreadPoolExecutor(1)


@contextmanager
def open_write_transaction() -> Iterator[None]:
    """Open a transaction, or a savepoint inside one. On SQLite, first queue for a file lock.

    SQLite's own busy handler sleeps for up to 100 ms between attempts, which starves some writers.
    """
    with _acquire_write_lock() if _needs_write_lock() else nullcontext(), transaction.atomic():
        yield


def run_in_group_commit(action: Callable[[], T]) -> T:
    """Run `action` in a write transaction, and return its result after the commit.

    On SQLite, concurrent actions share one transaction, so that a slow fsync does not limit their
    rate. `action` then runs in another thread, and runs again if another action raises an error.
    """
    if not _needs_write_lock():
        with open_write_transaction():
            return action()
    future: Future[T] = Future()
    _pending_writes.append((action, future))
    _writer_thread.submit(_commit_pending_writes)
    return future.result()


def _needs_write_lock() -> bool:
    return connection.vendor == "sqlite" and not connection.in_atomic_block


@contextmanager
def _acquire_write_lock() -> Iterator[None]:
    with (settings.HOME / "write.lock").open("ab", 0) as write_lock:
        # flock is not fair. Waiting with gate.lock held stops a busy process from retaking
        # write.lock straight after it has released it.
        with (settings.HOME / "gate.lock").open("ab", 0) as gate_lock:
            fcntl.flock(gate_lock, fcntl.LOCK_EX)
            fcntl.flock(write_lock, fcntl.LOCK_EX)
        yield


def _commit_pending_writes() -> None:
    if _pending_writes:
        _commit_writes([_pending_writes.popleft() for _ in range(len(_pending_writes))])


def _commit_writes(writes: list[PendingWrite]) -> None:
    try:
        with open_write_transaction():
            results = [action() for action, _ in writes]
    except Exception as error:
        for action, future in writes:
            if len(writes) == 1 or isinstance(error, OperationalError):
                future.set_exception(error)
            else:
                # Retry separately, so that one invalid request does not fail the others.
                _commit_writes([(action, future)])
    else:
        for (_, future), result in zip(writes, results, strict=True):
            future.set_result(result)
