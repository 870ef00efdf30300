import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from itertools import compress

import pytest

from tests.installation import REPOSITORY_ROOT, Installation
from tests.integration.fault_harness import LoadGenerator
from tests.sqlite_files import read_sqlite_files

RELEASES = REPOSITORY_ROOT / "tests/compatibility"
# An open study with pairs, evaluations, answers and a researcher, in two forms.
RELEASED_DATA = RELEASES / "0.2.0/data.zip"
RELEASED_BACKUP = RELEASES / "0.2.0/backup.zip"
JOB_KINDS_QUERY = "SELECT kind, defence FROM study_job ORDER BY id"
GENERATION_JOBS = [("generate", "")] * 2
EVALUATION_JOBS = [("evaluate", "jpeg")] * 2

DUMP_STATE_SCRIPT = """
import hashlib, json
from django.apps import apps
from django.conf import settings
from study.backups import get_persistent_models
from study.storage import image_cleanup, image_store
models = get_persistent_models(apps)
state = {table: list(model.objects.order_by("pk").values()) for table, model in models.items()}
pngs = map(image_store.read_png, image_cleanup.get_referenced_digests())
state["images"] = sorted(hashlib.sha256(png).hexdigest() for png in pngs)
state["secret_key"] = settings.SECRET_KEY
print(json.dumps(state, default=str))
"""
# Slowed down, so that many answers arrive between one table and the next.
SLOW_BACKUP_SCRIPT = """
import time
from pathlib import Path
from study.backups.backup import write_backup
write_backup(Path("running.zip"), lambda stage, _: time.sleep(0.1 if "database" in stage else 0))
"""


def dump_state(installation):
    return json.loads(installation.run_command("shell", "-v", 0, "-c", DUMP_STATE_SCRIPT).stdout)


def extract_archive(path, installation):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(installation.data_directory)


def make_installation(parent, name, database_url=""):
    """Return an installation with a data directory of its own, in the directory of `parent`."""
    installation = Installation(parent.directory, data_directory=parent.directory / name)
    installation.env["DATABASE_URL"] = database_url
    installation.processes = parent.processes
    return installation


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Return the released data after migration, with its backup in `backup.zip`."""
    installation = Installation(tmp_path_factory.mktemp("template"))
    extract_archive(RELEASED_DATA, installation)
    installation.run_command("backup", "backup.zip")
    return installation


@pytest.fixture
def source(installation, template):
    shutil.copytree(template.data_directory, installation.data_directory)
    shutil.copy(template.directory / "backup.zip", installation.directory)
    return installation


def test_backup_round_trip_through_postgresql_loses_nothing(source, postgres):
    assert (source.directory / "backup.zip").stat().st_mode & 0o077 == 0
    on_postgres = make_installation(source, "postgres", postgres.create_database("restored"))
    on_postgres.run_command("restore", "backup.zip")
    on_postgres.run_command("backup", "second.zip")
    on_sqlite = make_installation(source, "sqlite")
    on_sqlite.run_command("restore", "second.zip")
    expected = dump_state(source)
    assert all(expected[key] for key in ("study_trial", "study_evaluation", "auth_user", "images"))
    assert dump_state(on_sqlite) == expected
    assert "stored: 6" in on_postgres.run_command("rehearse", "live", "--participants", 2).stdout
    on_postgres.run_command("restore", "backup.zip", "--overwrite")
    assert dump_state(on_postgres) == expected


@pytest.mark.parametrize("vendor", ["sqlite", "postgresql"])
def test_backup_under_load_is_a_consistent_snapshot(source, request, vendor):
    if vendor == "postgresql":
        database_url = request.getfixturevalue("postgres").create_database("running")
        source = make_installation(source, "postgres", database_url)
        source.run_command("restore", RELEASED_BACKUP)
        assert source.fetch_rows(JOB_KINDS_QUERY) == GENERATION_JOBS + EVALUATION_JOBS
    load = LoadGenerator(source.start_server("--no-worker", "--processes", 1).url)
    load.wait_for_answers()
    earlier_answers = set(load.acknowledged)
    source.run_command("shell", "-c", SLOW_BACKUP_SCRIPT)
    load.finish()
    assert not load.failure_count

    restored = make_installation(source, "restored")
    restored.run_command("restore", "running.zip")
    answers = restored.fetch_rows(
        "SELECT participant_id, position FROM study_trial WHERE chosen_side != ''"
    )
    assert earlier_answers <= set(answers)
    assert set(load.acknowledged) - set(answers)
    ((answered_count,),) = restored.fetch_rows("SELECT sum(trials_answered) FROM study_participant")
    assert answered_count == len(answers)


def write_initial_schema_backup(path):
    """Write RELEASED_BACKUP without the tables and columns that followed migration 0001."""
    later_columns = {"real_image", "supplied_real", "width", "height", "defence"}
    with zipfile.ZipFile(RELEASED_BACKUP) as released, zipfile.ZipFile(path, "w") as archive:
        manifest = json.loads(released.read("backup.json"))
        migrations = dict(manifest["migrations"]) | {"study": "0001_initial"}
        manifest["migrations"] = list(migrations.items())
        del manifest["tables"]["study_evaluation"]
        for table, columns in manifest["tables"].items():
            name = f"tables/{table}.jsonl"
            mask = [column not in later_columns for column in columns]
            rows = [list(compress(json.loads(line), mask)) for line in released.open(name)]
            archive.writestr(name, "".join(f"{json.dumps(row)}\n" for row in rows))
            manifest["tables"][table] = list(compress(columns, mask))
        archive.writestr("backup.json", json.dumps(manifest))
        for name in released.namelist():
            if name.startswith(("images/", "secret-key")):
                archive.writestr(name, released.read(name))


@pytest.mark.parametrize("vendor", ["sqlite", "postgresql"])
def test_restore_migrates_the_initial_schema(installation, template, request, vendor):
    if vendor == "postgresql":
        installation.env["DATABASE_URL"] = request.getfixturevalue("postgres").create_database(
            "old"
        )
    write_initial_schema_backup(installation.directory / "old.zip")
    installation.run_command("restore", "old.zip")
    for query in (
        "SELECT id, image, real_image FROM study_pair ORDER BY id",
        "SELECT id, pair_id FROM study_trial ORDER BY id",
    ):
        assert installation.fetch_rows(query) == template.fetch_rows(query)
    assert set(installation.fetch_rows(JOB_KINDS_QUERY)) == {("generate", "")}


def test_migration_sets_the_job_kinds_in_released_data_directories(installation, template):
    assert template.fetch_rows(JOB_KINDS_QUERY) == GENERATION_JOBS + EVALUATION_JOBS
    extract_archive(RELEASES / "0.1.0/data.zip", installation)
    installation.run_command("closestudy", "live")
    assert installation.fetch_rows(JOB_KINDS_QUERY) == GENERATION_JOBS
    assert installation.fetch_rows("SELECT DISTINCT extra_metrics FROM study_pair") == [("{}",)]


def test_restore_requires_overwrite_and_a_corrupt_backup_changes_nothing(source):
    def dump_database():
        with closing(sqlite3.connect(source.data_directory / "whichreal.sqlite3")) as database:
            return [line for line in database.iterdump() if "releasedimage" not in line]

    with closing(sqlite3.connect(source.data_directory / "whichreal.sqlite3")) as database:
        database.executescript("UPDATE study_study SET title = 'Later'")
    expected_database = dump_database()
    expected_files = read_data_files(source)
    assert "--overwrite" in source.run_command("restore", "backup.zip", expected_status=1).stderr

    with zipfile.ZipFile(source.directory / "backup.zip") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    later_manifest = entries["backup.json"].replace(b'"format": 1', b'"format": 2')
    for changes, expected_error in (
        ({"tables/study_photo.jsonl": b""}, "not a whole whichreal backup"),
        ({"backup.json": later_manifest}, "Upgrade"),
    ):
        with zipfile.ZipFile(source.directory / "corrupt.zip", "w") as archive:
            for name, content in (entries | changes).items():
                archive.writestr(name, content)
        result = source.run_command("restore", "corrupt.zip", "--overwrite", expected_status=1)
        assert expected_error in result.stderr
    assert dump_database() == expected_database
    assert read_data_files(source) == expected_files


def read_data_files(installation):
    directory = installation.data_directory
    return {
        path: path.read_bytes() for path in [*directory.rglob("*.png"), directory / "secret-key"]
    }


def test_backup_reports_a_damaged_image_and_restore_repairs_it(source):
    expected_files = read_data_files(source)
    next(source.data_directory.glob("images/*/*.png")).write_bytes(b"damaged")
    result = source.run_command("backup", "partial.zip", expected_status=1)
    assert "lacks 1 image(s)" in result.stderr
    with zipfile.ZipFile(source.directory / "partial.zip") as archive:
        saved_trials = archive.read("tables/study_trial.jsonl").splitlines()
    assert len(saved_trials) == len(source.fetch_rows("SELECT id FROM study_trial")) > 0

    with closing(sqlite3.connect(source.data_directory / "whichreal.sqlite3")) as database:
        database.executescript("UPDATE study_study SET title = 'Later'")
    source.run_command("restore", "backup.zip", "--overwrite")
    assert read_data_files(source) == expected_files
    assert source.fetch_rows("SELECT title FROM study_study") == [("live",)]


def test_restore_repeats_later_withdrawals(source):
    ((participant_id,),) = source.fetch_rows("SELECT min(id) FROM study_participant")
    script = (
        "from study.data_collection import withdrawals; "
        f"withdrawals.withdraw_participant_by_id({participant_id})"
    )
    source.run_command("shell", "-c", script)
    result = source.run_command("restore", RELEASED_BACKUP, "--overwrite")
    assert "1 participant(s) withdrew" in result.stderr
    remaining_ids = source.fetch_rows("SELECT DISTINCT participant_id FROM study_trial")
    assert len(remaining_ids) == 5
    assert (participant_id,) not in remaining_ids


def test_restore_keys_old_identity_hashes_as_a_data_directory_does(installation, template):
    query = "SELECT identity FROM study_participant ORDER BY id"
    released = make_installation(installation, "released")
    extract_archive(RELEASED_DATA, released)
    unkeyed_hashes = released.fetch_rows(query)
    installation.run_command("restore", RELEASED_BACKUP)
    assert installation.fetch_rows(query) == template.fetch_rows(query)
    assert installation.fetch_rows(JOB_KINDS_QUERY) == GENERATION_JOBS + EVALUATION_JOBS
    for directory in (template.data_directory, installation.data_directory):
        content = read_sqlite_files(directory / "whichreal.sqlite3")
        assert not any(identity.encode() in content for (identity,) in unkeyed_hashes)
