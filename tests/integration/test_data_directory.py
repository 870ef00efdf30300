"""A SQLite data directory that is read-only, moved, or also mounted by a second host."""

import os
import shutil
import socket
import sqlite3
import time
import zipfile
from contextlib import closing

import pytest

from study.config import hosts
from study.errors import StudyError
from tests.installation import wait_until
from tests.integration.disk import mount_read_only
from tests.photos import SMALL_MODEL

BIM = {"name": "BIM4", "model": SMALL_MODEL}


def test_backup_and_report_work_on_read_only_directory(installation, tmp_path):
    installation.load_study(2, [BIM])
    database_path = installation.data_directory / "whichreal.sqlite3"
    crashed_directory = tmp_path / "crashed"

    def back_up_studies(directory):
        with mount_read_only(directory) as mount_path:
            installation.env["WHICHREAL_HOME"] = str(mount_path)
            installation.run_command("backup", "backup.zip", "--overwrite")
        with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
            assert sum(name.endswith(".png") for name in archive.namelist()) == 2
            return archive.read("tables/study_study.jsonl")

    with closing(sqlite3.connect(database_path, isolation_level=None)) as writer:
        writer.execute("UPDATE study_study SET title = 'Only in the log'")
        assert b"Only in the log" in back_up_studies(installation.data_directory)
        shutil.copytree(
            installation.data_directory, crashed_directory, ignore=shutil.ignore_patterns("*-shm")
        )
    assert b"Only in the log" in back_up_studies(crashed_directory)

    with mount_read_only(installation.data_directory) as mount_path:
        installation.env["WHICHREAL_HOME"] = str(mount_path)
        installation.run_command("report", "pilot", "--out", "report")
        result = installation.run_command("generate", "pilot", expected_status=1)
        assert "is read-only" in result.stderr
    assert "Only in the log" in (tmp_path / "report/report.html").read_text()


def test_second_host_is_refused_while_first_serves(installation):
    server = installation.start_server("--no-worker", "--processes", 1)
    installation.program[1:] = [
        "-c",
        "import socket; socket.gethostname = lambda: 'node2'\n"
        "from study.management.main import main; main()",
    ]
    for command in (["worker"], ["changepassword", "admin"]):
        message = installation.run_command(*command, expected_status=1).stderr
        assert socket.gethostname() in message
        assert "PostgreSQL" in message
    server.terminate()
    server.wait()
    installation.run_command("backup", "backup.zip")


def test_killed_host_stops_blocking_after_timeout(tmp_path):
    entry_path = tmp_path / "db-hosts" / "node2.lab.example.1"
    entry_path.parent.mkdir()
    entry_path.touch()
    with pytest.raises(StudyError, match=r"'node2\.lab\.example'"):  # noqa: SIM117
        with hosts.claim_database(tmp_path / "db"):
            pass
    os.utime(entry_path, (0, time.time() - hosts.HEARTBEAT_TIMEOUT_SECONDS - 1))
    with hosts.claim_database(tmp_path / "db"):
        assert len(list(entry_path.parent.iterdir())) == 2


def test_registration_is_refreshed_and_follows_renamed_host(tmp_path, monkeypatch):
    monkeypatch.setattr(hosts, "HEARTBEAT_INTERVAL_SECONDS", 0.01)
    with hosts.claim_database(tmp_path / "db"):
        monkeypatch.setattr(socket, "gethostname", lambda: "renamed")
        wait_until(lambda: [path.stem for path in tmp_path.glob("db-hosts/*")] == ["renamed"], 10)
    assert not list(tmp_path.glob("db-hosts/*"))


def test_server_stops_when_its_data_directory_is_moved(installation):
    server = installation.start_server("--no-worker", "--processes", 1)
    installation.data_directory.rename(installation.directory / "moved")
    server.wait(timeout=30)
    assert "was moved" in server.log.read_text()
