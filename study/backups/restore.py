import json
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DataError, IntegrityError, connection, models, transaction
from django.db.migrations.executor import MigrationExecutor
from django.test import override_settings

from attacks.results import Progress
from study.backups import FORMAT_VERSION, MANIFEST_NAME, SECRET_KEY_NAME, get_persistent_models
from study.data_collection import withdrawals
from study.errors import StudyError
from study.files import write_durable_file
from study.models import Participant, Study, Withdrawal
from study.storage import erasure, image_cleanup, image_store, sql
from study.storage.batches import split_into_batches
from study.storage.transactions import open_write_transaction
from study.trials import identities

ROWS_PER_BATCH = 2000
JSON_NATIVE_FIELDS = (models.IntegerField, models.FloatField, models.CharField, models.ForeignKey)
CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    KeyError,
    ValueError,
    DataError,
    IntegrityError,
)


def restore_backup(path: Path, overwrite: bool, progress: Progress) -> list[str]:
    """Replace the database in one transaction, so a failure changes nothing. Return warnings."""
    if not overwrite and (Study.objects.exists() or User.objects.exists()):
        raise StudyError(
            f"This installation has {Study.objects.count()} study(s) and {User.objects.count()} "
            "user(s). Restore into a new data directory or database, or replace them with "
            "--overwrite."
        )
    withdrawn_codes = list(Withdrawal.objects.values_list("code", flat=True))
    try:
        with zipfile.ZipFile(path) as archive, image_cleanup.protect_images():
            manifest = _read_manifest(archive)
            secret_key = archive.read(SECRET_KEY_NAME)
            _restore_images(archive, progress)
            with (
                override_settings(SECRET_KEY=secret_key.decode().strip()),
                connection.constraint_checks_disabled(),
                open_write_transaction(),
            ):
                _restore_tables(archive, manifest, progress)
                _apply_migrations()
                identities.migrate_unkeyed_hashes()
                erased_count = _repeat_withdrawals(withdrawn_codes)
                erasure.purge_after_commit()
                write_durable_file(settings.HOME / "secret-key", secret_key)
    except CORRUPTION_ERRORS as error:
        raise StudyError(
            f"{path} is not a whole whichreal backup ({error}). Nothing was changed."
        ) from None
    warnings = []
    if erased_count:
        warnings.append(
            f"{erased_count} participant(s) withdrew after the backup was made. "
            "Their answers were erased again."
        )
    if not overwrite and Participant.objects.filter(kind=Participant.Kind.REAL).exists():
        warnings.append(
            "If anyone withdrew after the backup was made, it has brought their answers back: "
            "erase them in the admin. Restoring over the old data with --overwrite does that "
            "itself."
        )
    return warnings


def _read_manifest(archive: zipfile.ZipFile) -> Any:
    manifest = json.loads(archive.read(MANIFEST_NAME))
    manifest["migrations"] = list(map(tuple, manifest["migrations"]))
    known_migrations = MigrationExecutor(connection).loader.graph.nodes.keys()
    if manifest["format"] != FORMAT_VERSION or set(manifest["migrations"]) - known_migrations:
        version = manifest["version"]
        raise StudyError(
            f"{archive.filename} was made by whichreal {version}. Upgrade to restore it."
        )
    return manifest


def _restore_images(archive: zipfile.ZipFile, progress: Progress) -> None:
    def restore_image(name: str) -> str:
        return image_store.save_png(archive.read(name))

    names = [name for name in archive.namelist() if name.endswith(".png")]
    saved = image_store.map_images(restore_image, names, "Restoring the images", progress)
    for name, digest in saved:
        if digest != Path(name).stem:
            raise ValueError(f"{name} does not match its hash")


def _restore_tables(archive: zipfile.ZipFile, manifest: Any, progress: Progress) -> None:
    """Replace whichreal's tables with the backup's, in its schema. Other programs' tables stay."""
    editor = connection.schema_editor()
    tables = [*connection.introspection.django_table_names(only_existing=True), "django_migrations"]
    for table in map(editor.quote_name, tables):
        connection.cursor().execute(editor.sql_delete_table % {"table": table})
    state = MigrationExecutor(connection).migrate(manifest["migrations"])
    models_by_table = get_persistent_models(state.apps)
    for index, (table, columns) in enumerate(manifest["tables"].items()):
        progress("Filling the database", index / len(manifest["tables"]))
        with archive.open(f"tables/{table}.jsonl") as lines:
            _insert_rows(models_by_table[table], columns, lines)
    connection.check_constraints()
    for statement in connection.ops.sequence_reset_sql(no_style(), [*models_by_table.values()]):
        connection.cursor().execute(statement)


def _insert_rows(model: Any, columns: list[str], json_lines: Iterable[bytes]) -> None:
    # Both databases accept JSON's native values unconverted, at a fraction of the ORM's cost.
    fields = map(model._meta.get_field, columns)
    converted_fields = [field for field in fields if not isinstance(field, JSON_NATIVE_FIELDS)]
    database = transaction.get_connection()
    for batch in split_into_batches(json_lines, ROWS_PER_BATCH):
        rows = [dict(zip(columns, json.loads(line), strict=True)) for line in batch]
        for field in converted_fields:
            for row in rows:
                row[field.attname] = field.get_db_prep_save(row[field.attname], database)
        sql.insert_rows(model, rows)


def _apply_migrations() -> None:
    def check_constraints(action: str, *_: Any) -> None:
        # PostgreSQL cannot alter a table that has deferred constraint checks pending.
        if action == "apply_success":
            connection.check_constraints()

    executor = MigrationExecutor(connection, check_constraints)
    executor.migrate(executor.loader.graph.leaf_nodes())
    # Only the command creates the permissions that a later release has added.
    call_command("migrate", verbosity=0)


def _repeat_withdrawals(codes: list[str]) -> int:
    """Withdraw the restored participants who have one of `codes`, and return their count."""
    Withdrawal.objects.bulk_create((Withdrawal(code) for code in codes), ignore_conflicts=True)
    matches = Participant.objects.filter(code__in=Withdrawal.objects.values("code"))
    participants = list(matches.exclude(state=Participant.State.WITHDRAWN))
    for participant in participants:
        withdrawals.withdraw_participant(participant)
    return len(participants)
