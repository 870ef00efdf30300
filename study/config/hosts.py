"""Restricts a SQLite database to one host at a time.

The write-ahead log's index is shared memory, so two hosts on a network file system corrupt the
database. File locks are often local to a host there. Instead, each process regularly touches a file
named HOSTNAME.PID, and a process refuses to start while another host has a recent one.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from study.errors import StudyError

HEARTBEAT_INTERVAL_SECONDS = 5
HEARTBEAT_TIMEOUT_SECONDS = 30


def is_process_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


@contextmanager
def claim_database(database_path: Path) -> Iterator[None]:
    """Register this process for the block. Raise StudyError if another host is registered."""
    directory = database_path.with_name(f"{database_path.name}-hosts")
    written_paths: set[Path] = set()
    stop_event = threading.Event()

    def send_heartbeats() -> None:
        while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            _write_heartbeat(directory, written_paths)

    thread = threading.Thread(target=send_heartbeats, daemon=True)
    thread.start()
    try:
        # Registered first, so that of two hosts that start together at least one sees the other.
        now = _write_heartbeat(directory, written_paths)
        if other_host := _find_other_host(directory, now):
            raise StudyError(
                f"The SQLite database {database_path} is in use on the host '{other_host}', and a "
                f"second host would corrupt it. Run this command on '{other_host}', or set "
                "DATABASE_URL to a PostgreSQL database and BROKER_URL to Redis, which several "
                "hosts can share. If whichreal was killed there, "
                f"wait {HEARTBEAT_TIMEOUT_SECONDS} s."
            )
        yield
    finally:
        stop_event.set()
        thread.join()
        # Also delete the files of this host's killed processes.
        with suppress(OSError):
            for path, host, pid in _list_entries(directory):
                is_dead = host == socket.gethostname() and not is_process_running(pid)
                if is_dead or path in written_paths:
                    path.unlink(missing_ok=True)


def _write_heartbeat(directory: Path, written_paths: set[Path]) -> float:
    """Touch this process's file. Return the file server's time, or ours if the write fails."""
    path = directory / f"{socket.gethostname()}.{os.getpid()}"
    written_paths.add(path)
    try:
        # A laptop's hostname changes with its network.
        for outdated_path in written_paths - {path}:
            outdated_path.unlink(missing_ok=True)
        directory.mkdir(exist_ok=True)
        path.touch()
        return path.stat().st_mtime
    except OSError:
        return time.time()


def _find_other_host(directory: Path, now: float) -> str | None:
    for path, host, _ in _list_entries(directory):
        # Opened, because NFS answers a plain stat from its attribute cache.
        with suppress(FileNotFoundError), path.open("rb") as file:
            age_seconds = now - os.fstat(file.fileno()).st_mtime
            if host != socket.gethostname() and age_seconds < HEARTBEAT_TIMEOUT_SECONDS:
                return host
    return None


def _list_entries(directory: Path) -> Iterator[tuple[Path, str, int]]:
    for path in directory.glob("*.*"):
        if path.suffix[1:].isdecimal():
            yield path, path.stem, int(path.suffix[1:])
