"""Preparing the database for a command."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.core.management import call_command
from django.core.management.utils import get_random_secret_key
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from study.config.data_directory import DATA_DIRECTORY, create_data_directory
from study.config.hosts import claim_database
from study.errors import StudyError
from study.trials import identities

# "read" is for commands that change nothing, and so also run on a read-only data directory.
DatabaseAccess = Literal["none", "read", "existing", "create"]


@contextmanager
def open_database(access: DatabaseAccess) -> Iterator[None]:
    """Make the default connection usable and migrated for the block."""
    with ExitStack() as stack:
        if access != "none" and connection.vendor == "sqlite":
            _prepare_sqlite(access, stack)
        elif access != "none":
            create_data_directory()
            with _acquire_advisory_lock():
                _apply_migrations()
        key_path = DATA_DIRECTORY / "secret-key"
        if access == "read" and not key_path.exists() and not os.access(DATA_DIRECTORY, os.W_OK):
            # A backup needs a key. Nothing has been signed yet, so a temporary one is valid.
            settings.SECRET_KEY = get_random_secret_key()
        yield


def _prepare_sqlite(access: DatabaseAccess, stack: ExitStack) -> None:
    path = Path(connection.settings_dict["NAME"])
    if access != "create" and not path.exists():
        raise StudyError(
            f"There is no whichreal data in {DATA_DIRECTORY}. "
            "Set WHICHREAL_HOME to your data directory, or start with 'whichreal serve'."
        )
    create_data_directory()
    stack.enter_context(claim_database(path))
    if all(os.access(item, os.W_OK) for item in (DATA_DIRECTORY, path) if item.exists()):
        with FileLock(DATA_DIRECTORY / "migrate.lock"):
            if _apply_migrations():
                identities.migrate_unkeyed_hashes()
    elif access == "read":
        stack.enter_context(_use_temporary_copy(path))
        _apply_migrations()
    else:
        raise StudyError(
            f"The data directory {DATA_DIRECTORY} is read-only. Make it writable, or copy it and "
            "set WHICHREAL_HOME to the copy. 'backup' and 'report' work as it is."
        )


def _apply_migrations() -> bool:
    """Apply the pending migrations, and return whether there were any."""
    executor = MigrationExecutor(connection)
    plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
    if plan:
        call_command("migrate", verbosity=0)
    return bool(plan)


@contextmanager
def _acquire_advisory_lock() -> Iterator[None]:
    """Serialise migrations on PostgreSQL, where several hosts may start at the same time."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(hashtext('whichreal migrations'))")
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock_all()")


@contextmanager
def _use_temporary_copy(path: Path) -> Iterator[None]:
    """Point the connection at a writable copy of `path`, which migrations and the WAL need."""
    with tempfile.TemporaryDirectory(prefix="whichreal-") as directory:
        copy_path = Path(directory, path.name)
        if Path(f"{path}-shm").exists():
            # Another user's server may be writing, so the copy must be made in a transaction.
            with (
                closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as source,
                closing(sqlite3.connect(copy_path)) as target,
            ):
                source.backup(target)
        else:
            # No process has the database open, and SQLite cannot create the -shm file to read it.
            for suffix in ("", "-wal"):
                if Path(f"{path}{suffix}").exists():
                    shutil.copyfile(f"{path}{suffix}", f"{copy_path}{suffix}")
        connection.close()
        connection.settings_dict["NAME"] = copy_path
        try:
            yield
        finally:
            connection.close()
            connection.settings_dict["NAME"] = path
