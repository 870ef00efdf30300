"""Data directories, backups and bundles of each release. The archives are never regenerated."""

import csv
import io
import json
import zipfile
from pathlib import Path

import pytest

import attacks

ARCHIVE_ROOT = Path(__file__).parent
ARCHIVES = sorted([*ARCHIVE_ROOT.glob("*/data.zip"), *ARCHIVE_ROOT.glob("*/backup.zip")])
# The other tables are derived from these, and `reproduce` compares them.
RAW_TABLES = {"pairs.csv", "trials.csv", "other_trials.csv", "participants.csv", "evaluations.csv"}


def read_rows(bundle, name):
    return list(csv.DictReader(io.StringIO(bundle.read(name).decode("utf-8-sig"))))


def is_subset(old, new):
    """Return whether `new` equals `old`, apart from added dictionary keys at any depth."""
    if isinstance(old, dict):
        return all(key in new and is_subset(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_subset, old, new))
    return old == new


def assert_bundle_contains(new_bundle, old_bundle):
    for name in old_bundle.namelist():
        if name in RAW_TABLES:
            old_rows = read_rows(old_bundle, name)
            assert old_rows
            assert is_subset(old_rows, read_rows(new_bundle, name)), name
        elif name.startswith(("stimuli/", "provenance")):
            assert old_bundle.read(name) == new_bundle.read(name), name
    old_description = json.loads(old_bundle.read("study.json"))
    del old_description["version"]
    assert is_subset(old_description, json.loads(new_bundle.read("study.json")))


def test_current_release_has_archives():
    assert ARCHIVE_ROOT / attacks.__version__ / "data.zip" in ARCHIVES


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_released_data_opens_unchanged_and_accepts_participants(installation, archive):
    old_path = archive.with_name("bundle.zip")
    if archive.stem == "data":
        zipfile.ZipFile(archive).extractall(installation.data_directory)
        installation.run_command("reproduce", old_path, "--out", "reproduced")
    else:
        installation.run_command("restore", archive)
    installation.run_command("report", "live", "--simulated", "--bundle", "--out", "report")

    new_path = installation.directory / "report/bundle.zip"
    assert_bundle_contains(zipfile.ZipFile(new_path), zipfile.ZipFile(old_path))
    superusers = installation.fetch_rows("SELECT username FROM auth_user WHERE is_superuser")
    assert superusers == [("admin",)]
    assert "stored: 3" in installation.run_command("rehearse", "live", "--participants", 1).stdout
