import tempfile
import threading
from pathlib import Path

from cachetools import TTLCache, cached
from django.db import Error, connection, transaction
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from study.storage.transactions import open_write_transaction

# More than one answer adds to SQLite's write-ahead log.
PROBE_BYTES = 64 * 1024


@never_cache
def check_health(request: HttpRequest) -> HttpResponse:
    """Respond with 200 only if an answer could be stored now."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return HttpResponse("The database does not answer.", "text/plain", status=503)
    try:
        if connection.vendor == "sqlite":
            _probe_sqlite_disk()
        else:
            _probe_postgresql_disk()
    except (Error, OSError):
        return HttpResponse("The database's disk is full or read-only.", "text/plain", status=503)
    return HttpResponse("ok", "text/plain")


def _probe_sqlite_disk() -> None:
    """Write a file, since a small transaction may still fit in the log's allocated space."""
    with tempfile.TemporaryFile(dir=Path(connection.settings_dict["NAME"]).parent) as file:
        file.write(bytes(PROBE_BYTES))


# Anyone may call the view, and each probe leaves dead rows in PostgreSQL's catalogue.
@cached(TTLCache(1, ttl=1), lock=threading.Lock())
def _probe_postgresql_disk() -> None:
    """Create a table and roll back, since a new row may still fit in an allocated page."""
    with open_write_transaction(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        cursor.execute(f"CREATE TABLE whichreal_probe_{cursor.fetchone()[0]} AS SELECT 1")
        transaction.set_rollback(True)
