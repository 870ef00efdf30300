import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

import attacks
from attacks.results import Progress
from study.backups import FORMAT_VERSION, MANIFEST_NAME, SECRET_KEY_NAME, get_persistent_models
from study.errors import StudyError
from study.files import open_durable
from study.storage import image_cleanup, image_store
from study.storage.image_lock import acquire_image_lock


def write_backup(path: Path, progress: Progress) -> tuple[dict[str, int], list[str]]:
    """Write a consistent snapshot. Return each table's row count, and an error for each lost image.

    A lost image raises nothing, because it must not keep the answers from being saved.
    """
    models = get_persistent_models(apps)
    columns = {
        table: [field.attname for field in model._meta.concrete_fields]
        for table, model in models.items()
    }
    row_counts = dict.fromkeys(models, 0)
    errors = []
    with (
        acquire_image_lock(exclusive=False),
        open_durable(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with _open_snapshot():
            for index, (table, model) in enumerate(models.items()):
                progress("Reading the database", index / len(models))
                rows = model._base_manager.order_by("pk").values_list(*columns[table])
                with archive.open(f"tables/{table}.jsonl", "w", force_zip64=True) as entry:
                    for row in rows.iterator():
                        entry.write(f"{json.dumps(row, default=str)}\n".encode())
                        row_counts[table] += 1
            digests = sorted(image_cleanup.get_referenced_digests())
        pngs = image_store.map_images(_read_png_or_error, digests, "Packing the images", progress)
        for digest, png in pngs:
            if isinstance(png, StudyError):
                errors.append(str(png))
            else:
                archive.writestr(f"images/{digest}.png", png, zipfile.ZIP_STORED)
        archive.writestr(SECRET_KEY_NAME, str(settings.SECRET_KEY))
        manifest = {
            "format": FORMAT_VERSION,
            "version": attacks.__version__,
            "migrations": MigrationLoader(None).graph.leaf_nodes(),
            "tables": columns,
        }
        archive.writestr(MANIFEST_NAME, json.dumps(manifest, indent=1))
    return row_counts, errors


def _read_png_or_error(digest: str) -> bytes | StudyError:
    try:
        return image_store.read_verified_png(digest)
    except StudyError as error:
        return error


@contextmanager
def _open_snapshot() -> Iterator[None]:
    """Open a read transaction that sees no later commit, and blocks no writer."""
    if connection.vendor == "sqlite":
        # atomic() would take the write lock.
        connection.cursor().execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.cursor().execute("ROLLBACK")
    else:
        with transaction.atomic():
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
