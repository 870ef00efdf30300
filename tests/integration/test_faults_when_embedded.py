"""One `serve`, on a small disk of its own. Each fault occurs under load."""

import os
import signal
import socket
import urllib.request
from contextlib import ExitStack

import pytest

from tests.installation import Installation, is_port_open, wait_until
from tests.integration.disk import fill_disk, mount_small_disk
from tests.integration.fault_harness import LiveStudy


@pytest.fixture(scope="module")
def live_study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("embedded")
    with (
        mount_small_disk() as disk,
        Installation(directory, data_directory=disk / "data") as installation,
    ):
        installation.env["OMP_NUM_THREADS"] = "1"
        yield LiveStudy(installation, installation.start_server())


def test_sqlite_synchronises_each_commit(live_study):
    script = "print(connection.cursor().execute('PRAGMA synchronous').fetchone())"
    process = live_study.installation.run_command(
        "shell", "-v", 0, "-c", f"from django.db import connection; {script}"
    )
    assert process.stdout == "(2,)\n"


def test_stalled_connections_block_no_other_request(live_study):
    with ExitStack() as stack:
        for _ in range(50):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", live_study.port)))
            client.sendall(
                b"POST /s/live/enter HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"
            )
        for _ in range(5):
            assert (
                urllib.request.urlopen(f"{live_study.server.url}/healthz", timeout=20).status == 200
            )


def test_duplicate_messages_run_each_job_once(live_study):
    with live_study.run_under_load():
        live_study.repeat_every_message()
    assert live_study.list_attempts() == [1, 1]


def test_full_disk_loses_no_answer_or_job(live_study):
    with (
        live_study.run_under_load() as load,
        fill_disk(live_study.installation.data_directory.parent),
    ):
        # SQLite reuses its log, so answers are refused only once that has to grow.
        wait_until(
            lambda: load.failure_count > 10 and "No space left" in live_study.server.log.read_text()
        )
        assert live_study.get_health_status() == 503
    assert live_study.get_health_status() == 200
    assert live_study.count_rows("study_job WHERE failures > 0") == 0


def test_killed_worker_loses_no_job(live_study):
    with live_study.run_under_load():
        os.kill(live_study.worker_pid, signal.SIGKILL)
    assert live_study.list_attempts() == [1, 2]


def test_killed_server_with_lost_broker_loses_no_answer_or_job(live_study):
    installation = live_study.installation
    port = live_study.port
    with live_study.run_under_load() as load:
        live_study.server.kill()
        wait_until(
            lambda: not is_port_open(port) and not live_study.count_rows("study_worker"), timeout=30
        )
        (installation.data_directory / "broker.sqlite3").unlink()
        live_study.server = installation.start_server(port=port)
    assert load.failure_count
