"""Queued jobs start again after the broker, a worker or a waiting command has been killed."""

import os
import signal

from tests.installation import list_child_pids, wait_until
from tests.integration.servers import Redis
from tests.photos import SMALL_MODEL

BIM = {"name": "BIM4", "model": SMALL_MODEL, "steps": 3}


def count_jobs(installation, state):
    return installation.fetch_rows(f"SELECT count(*) FROM study_job WHERE state = '{state}'")[0][0]


def test_worker_resumes_when_redis_returns_after_its_job_ended(installation):
    with Redis() as redis:
        installation.env |= {"BROKER_URL": redis.url, "OMP_NUM_THREADS": "1"}
        installation.load_study(5, [BIM])
        worker = installation.start_command("worker", "--device", "cpu")
        installation.run_command("generate", "pilot")
        wait_until(lambda: count_jobs(installation, "running"))
        redis.kill()
        wait_until(lambda: "Couldn't ack" in worker.log.read_text())
        redis.start()
        wait_until(lambda: count_jobs(installation, "done") == 2, timeout=90)


def test_waiting_command_starts_a_worker_when_the_previous_one_is_killed(installation):
    installation.env["OMP_NUM_THREADS"] = "1"
    installation.load_study(5, [BIM])
    first = installation.start_command("generate", "pilot", "--wait")
    wait_until(lambda: count_jobs(installation, "running"))
    for pid in [*list_child_pids(first, "worker"), first.pid]:
        os.kill(pid, signal.SIGKILL)
    # The dead worker's heartbeat is still recent when this starts.
    assert installation.start_command("generate", "pilot", "--wait").wait(timeout=150) == 0
    assert installation.fetch_rows("SELECT count(*) FROM study_pair") == [(5,)]


def test_waiting_command_takes_over_when_the_workers_owner_is_interrupted(installation):
    installation.env["OMP_NUM_THREADS"] = "1"
    installation.load_study(5, [BIM])
    owner = installation.start_command("generate", "pilot", "--wait")
    wait_until(lambda: installation.fetch_rows("SELECT name FROM study_worker"))
    second = installation.start_command("generate", "pilot", "--wait")
    wait_until(lambda: "Making pairs" in second.log.read_text())
    assert owner.poll() is None
    owner.send_signal(signal.SIGINT)
    assert second.wait(timeout=150) == 0
    assert installation.fetch_rows("SELECT count(*) FROM study_pair") == [(5,)]
