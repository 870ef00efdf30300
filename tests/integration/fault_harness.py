"""A server under load from scripted participants, while a worker generates another study."""

import random
import secrets
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPException

from study.simulation.http_client import ParticipantClient, ResponseError
from tests.installation import wait_until
from tests.photos import SMALL_MODEL

SLUG = "live"
BIM_SETTING = {"name": "BIM4", "model": SMALL_MODEL, "steps": 1}


class RetryingClient(ParticipantClient):
    """Retries after a network error or a 5xx status, as the trial page does."""

    def __init__(self, load):
        super().__init__(load.origin, SLUG)
        self.load = load

    def send_request(self, path, message=None):
        while True:
            try:
                return super().send_request(path, message)
            except (OSError, HTTPException) as error:
                if isinstance(error, ResponseError) and error.status < 500:
                    self.load.client_errors.append(error)
                    raise
                self.load.failure_count += 1
                time.sleep(0.2)


class LoadGenerator:
    """Runs three participants at a time. Each sends every answer twice."""

    def __init__(self, origin):
        self.origin = origin
        # The side and the response time of each answer, by participant id and position.
        self.acknowledged = {}
        self.tokens = []
        self.failure_count = 0
        self.client_errors = []
        self.stop_event = threading.Event()
        self.threads = [threading.Thread(target=self._run_clients, daemon=True) for _ in range(3)]
        for thread in self.threads:
            thread.start()

    def _run_clients(self):
        while not self.stop_event.is_set():
            with closing(RetryingClient(self)) as client:
                self._run_client(client)

    def _run_client(self, client):
        client.enrol({"key": secrets.token_hex(16), "consent": True})
        self.tokens.append(client.token)
        participant_id = int(client.token.split("-")[0])
        for position in range(client.send_sync(resume=True)["planned"]):
            client.fetch_stimulus(position)
            # The server rejects an answer that comes sooner than `exposure_ms` allows.
            time.sleep(0.3)
            side = random.choice(["left", "right"])
            response_ms = random.randrange(10**6)
            answer = {"position": position, "chosen_side": side, "response_ms": response_ms}
            for _ in range(2):
                if client.send_sync(answers=[answer])["done"] == position + 1:
                    self.acknowledged[participant_id, position] = (side, response_ms)

    def wait_for_answers(self):
        initial_count = len(self.acknowledged)
        wait_until(lambda: len(self.acknowledged) > initial_count + 5)

    def finish(self):
        self.stop_event.set()
        wait_until(lambda: not any(thread.is_alive() for thread in self.threads), timeout=60)
        assert not self.client_errors


class LiveStudy:
    """An open study on `installation`, whose server and worker must be running."""

    def __init__(self, installation, server):
        self.installation = installation
        self.server = server
        self.port = int(server.url.rpartition(":")[2])
        installation.load_study(4, [BIM_SETTING], slug=SLUG, test_drives=1, exposure_ms=50)
        installation.run_command("generate", SLUG, "--wait")
        installation.run_command("openstudy", SLUG)

    def count_rows(self, from_clause):
        return self.installation.fetch_rows(f"SELECT count(*) FROM {from_clause}")[0][0]

    def get_health_status(self):
        with closing(ParticipantClient(self.server.url, SLUG)) as client:
            try:
                client.send_request("/healthz")
            except ResponseError as error:
                return error.status
        return 200

    def list_attempts(self):
        """List the attempt number of each job of the latest study."""
        query = """SELECT attempt FROM study_job
            WHERE setting_id = (SELECT max(id) FROM study_setting) ORDER BY attempt"""
        return [attempt for (attempt,) in self.installation.fetch_rows(query)]

    def repeat_every_message(self):
        script = """
from study.jobs import broker
from study.models import Job
broker.publish_jobs(2 * list(Job.objects.values_list("pk", flat=True)))
"""
        self.installation.run_command("shell", "-c", script)

    def expire_lease(self, worker_pid):
        """Skip the wait for a killed worker's lease. The sweeper must still requeue its job."""
        script = f"""
from django.db.models.functions import Now
from study.models import Job
Job.objects.filter(state="running", worker__endswith=":{worker_pid}").update(lease_until=Now())
"""
        self.installation.run_command("shell", "-c", script)

    def find_busy_worker(self):
        """Wait for a worker that is in the middle of a job, and return its process id."""
        query = """SELECT worker FROM study_job
            WHERE stage = 'Attacking' AND state = 'running' AND progress < 0.8"""
        rows = wait_until(lambda: self.installation.fetch_rows(query))
        return int(rows[0][0].rpartition(":")[2])

    @contextmanager
    def run_under_load(self, photo_count=8):
        """Run the block under load, then assert that all pairs and acknowledged answers exist."""
        participant_count = self.count_rows("study_participant")
        pair_count = self.count_rows("study_pair")
        slug = f"after-{pair_count}"
        settings = [BIM_SETTING | {"steps": 20}]
        self.installation.load_study(photo_count, settings, slug=slug, seed=pair_count)
        load = LoadGenerator(self.server.url)
        self.installation.run_command("generate", slug)
        load.wait_for_answers()
        self.worker_pid = self.find_busy_worker()
        try:
            yield load
            load.wait_for_answers()
        finally:
            load.finish()
        wait_until(lambda: not self.count_rows("study_job WHERE state IN ('queued', 'running')"))
        assert self.count_rows("study_job WHERE state != 'done'") == 0
        assert self.count_rows("study_pair") == pair_count + photo_count
        assert self.count_rows("study_participant") == participant_count + len(load.tokens)
        self._check_answers(load)

    def _check_answers(self, load):
        participant_ids = ", ".join(token.split("-")[0] for token in load.tokens)
        rows = self.installation.fetch_rows(
            "SELECT participant_id, position, chosen_side, response_ms FROM study_trial "
            f"WHERE participant_id IN ({participant_ids})"
        )
        assert {row[:2]: row[2:] for row in rows} == load.acknowledged
        is_incomplete = "trials_answered != 4 OR state != 'finished'"
        assert self.count_rows(f"study_participant WHERE {is_incomplete}") == 0
        ((usable_count,),) = self.installation.fetch_rows("SELECT sum(usable) FROM study_tally")
        assert usable_count == 3 * self.count_rows("study_participant")
        logs = "".join(process.log.read_text() for process in self.installation.processes)
        assert not any(token.split(":")[1] in logs for token in load.tokens)
