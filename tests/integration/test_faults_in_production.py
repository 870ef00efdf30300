"""PostgreSQL, Redis, two web processes and two workers. Each fault occurs under load."""

import os
import signal

import pytest

from tests.installation import Installation, list_child_pids, wait_until
from tests.integration.disk import fill_disk, mount_small_disk
from tests.integration.fault_harness import LiveStudy


@pytest.fixture(scope="module")
def live_study(tmp_path_factory, postgres, redis):
    directory = tmp_path_factory.mktemp("production")
    with (
        mount_small_disk() as disk,
        postgres.create_database_on_disk(disk, "faults") as database,
        Installation(directory, data_directory=disk / "data") as installation,
    ):
        urls = {"DATABASE_URL": database, "BROKER_URL": redis.url}
        installation.env |= urls | {"OMP_NUM_THREADS": "1"}
        workers = [installation.start_command("worker", "--device", "cpu") for _ in range(2)]
        server = installation.start_server("--no-worker", "--processes", 2)
        wait_until(lambda: all("waiting for jobs" in worker.log.read_text() for worker in workers))
        yield LiveStudy(installation, server)


def test_killed_web_processes_lose_no_answer(live_study):
    with live_study.run_under_load() as load:
        for pid in list_child_pids(live_study.server, "spawn_main"):
            os.kill(pid, signal.SIGKILL)
    assert load.failure_count


def test_killed_database_loses_no_answer_or_job(live_study, postgres):
    with live_study.run_under_load() as load:
        postgres.kill()
        wait_until(lambda: load.failure_count > 30)
        postgres.start()
    assert live_study.count_rows("study_job WHERE failures > 0") == 0


def test_full_disk_loses_no_answer_or_job(live_study):
    def read_worker_logs():
        return "".join(worker.log.read_text() for worker in live_study.installation.processes[:2])

    with (
        live_study.run_under_load() as load,
        fill_disk(live_study.installation.data_directory.parent),
    ):
        wait_until(lambda: load.failure_count > 10 and "No space left" in read_worker_logs())
        wait_until(lambda: live_study.get_health_status() == 503, timeout=10)
    assert live_study.get_health_status() == 200
    assert "No space left" in live_study.server.log.read_text()
    assert live_study.count_rows("study_job WHERE failures > 0") == 0


def test_killed_broker_loses_no_job(live_study, redis):
    with live_study.run_under_load(photo_count=12) as load:
        assert live_study.count_rows("study_job WHERE state = 'queued'")
        redis.kill()
        load.wait_for_answers()
        redis.start()
    assert not load.failure_count


def test_duplicate_messages_run_each_job_once(live_study):
    with live_study.run_under_load():
        live_study.repeat_every_message()
    assert live_study.list_attempts() == [1, 1]


def test_killed_worker_loses_no_job(live_study):
    with live_study.run_under_load() as load:
        os.kill(live_study.worker_pid, signal.SIGKILL)
        live_study.expire_lease(live_study.worker_pid)
        load.wait_for_answers()
    assert live_study.list_attempts() == [1, 2]
