"""A simulated participant that sends a running server the same requests as the trial page."""

import json
import re
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from attacks.results import Progress, ignore_progress
from study.authoring import locking
from study.errors import StudyError
from study.models import Participant, Study
from study.simulation import in_process
from study.trials import tokens
from study.trials.handover import LOOKAHEAD

JsonObject = dict[str, Any]
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/120.0.0.0 Safari/537.36"
# All clients share this thread, and so one connection to the database.
_database_thread = ThreadPoolExecutor(1)


class ResponseError(HTTPException):
    def __init__(self, status: int, path: str) -> None:
        super().__init__(f"status {status} for {path}")
        self.status = status


class ParticipantClient:
    def __init__(self, origin: str, slug: str) -> None:
        self.origin = origin
        self.slug = slug
        self.headers = {"User-Agent": USER_AGENT}
        self.visit = secrets.token_hex(16)
        self.token = ""
        self.acknowledged_count = 0
        self.error = ""
        # In seconds, one for each response.
        self.latencies: list[float] = []
        url = urlsplit(origin)
        connection_class = HTTPSConnection if url.scheme == "https" else HTTPConnection
        self._connection = connection_class(url.netloc, timeout=60)

    def send_request(self, path: str, message: JsonObject | None = None) -> bytes:
        """GET `path`, or POST `message` to it. A relative `path` starts at the study's URL."""
        path = path if path.startswith("/") else f"/s/{self.slug}/{path}"
        start_time = time.perf_counter()
        body = None if message is None else json.dumps(message).encode()
        try:
            self._connection.request("POST" if body else "GET", path, body, self.headers)
            response = self._connection.getresponse()
            content = response.read()
        except (OSError, HTTPException):
            self.close()
            raise
        self.latencies.append(time.perf_counter() - start_time)
        if response.status != 200:
            raise ResponseError(response.status, path)
        return content

    def close(self) -> None:
        """Close the connection. The next request opens a new one."""
        self._connection.close()

    def enrol(self, enrolment_request: JsonObject) -> None:
        self.token = json.loads(self.send_request("join", enrolment_request))["token"]
        self.headers["Authorization"] = f"Bearer {self.token}"

    def send_sync(self, **message: Any) -> JsonObject:
        return dict(json.loads(self.send_request("sync", {"visit": self.visit, **message})))

    def fetch_stimulus(self, position: int) -> bytes:
        return self.send_request(f"trials/{position}")

    def run_study(self, enrolment_request: JsonObject) -> None:
        """Enrol and answer every trial. The first failed request ends the run and sets `error`."""
        try:
            self.load_page()
            self.send_request("enter", enrolment_request | {"consent": False})
            self.enrol(enrolment_request)
            self._answer_trials(self.choose_answers(self.send_sync(resume=True)["planned"]))
        except (OSError, HTTPException) as error:
            self.error = str(error) or type(error).__name__
        finally:
            self.close()

    def load_page(self) -> None:
        self.send_request("")

    def wait_for_instructions(self) -> None:
        """Return at once. Override this and `view_images` to run at a participant's pace."""

    def view_images(self) -> None:
        pass

    def choose_answers(self, trial_count: int) -> list[JsonObject]:
        claims = tokens.verify_participant_token(self.token, self.slug)
        return _database_thread.submit(in_process.simulate_answers, claims.participant_id).result()

    def _answer_trials(self, answers: list[JsonObject]) -> None:
        for position in range(min(LOOKAHEAD, len(answers))):
            self.fetch_stimulus(position)
        self.wait_for_instructions()
        for position, answer in enumerate(answers):
            self.view_images()
            self.acknowledged_count = self.send_sync(shown=position + 1, answers=[answer])["done"]
            if position + LOOKAHEAD < len(answers):
                self.fetch_stimulus(position + LOOKAHEAD)


def run_clients(
    clients: Sequence[ParticipantClient],
    build_request: Callable[[], JsonObject],
    concurrency: int,
    progress: Progress = ignore_progress,
) -> JsonObject:
    """Run `concurrency` clients at a time, and return their throughput, latency and errors."""
    start_time = time.perf_counter()
    with ThreadPoolExecutor(concurrency) as pool:
        runs = pool.map(lambda client: client.run_study(build_request()), clients)
        for finished_count, _ in enumerate(runs, start=1):
            progress("Rehearsing", finished_count / len(clients))
    elapsed_seconds = time.perf_counter() - start_time
    errors = [client.error for client in clients if client.error]
    acknowledged_count = sum(client.acknowledged_count for client in clients)
    if not acknowledged_count:
        raise StudyError(
            f"No answer reached {clients[0].origin} ({errors[0]}). It must be a running server "
            "with the same database and data directory, and the study needs its pairs."
        )
    latencies = [latency for client in clients for latency in client.latencies]
    return {
        "acknowledged": acknowledged_count,
        "errors": len(errors),
        "first_error": errors[0] if errors else None,
        "trials_per_second": round(acknowledged_count / elapsed_seconds, 1),
        "p99_ms": round(1000 * float(np.percentile(latencies, 99)), 1),
    }


def simulate_participants(
    study: Study, participant_count: int, url: str, concurrency: int, progress: Progress
) -> JsonObject:
    """Replace the study's simulated participants with new ones who use the server at `url`."""
    if not re.fullmatch(r"https?://(\[[^]]+\]|[^\s/:\[\]]+)(:\d+)?(/.*)?", url, re.IGNORECASE):
        raise StudyError(f"'{url}' is not a server's address. Write it like http://127.0.0.1:8000.")
    locking.delete_test_participants(study, Participant.Kind.SIMULATED)
    clients = [ParticipantClient(url, study.slug) for _ in range(participant_count)]
    build_request = partial(in_process.build_enrolment_request, study)
    metrics = run_clients(clients, build_request, concurrency, progress)
    return metrics | {"stored": in_process.count_stored_answers(study)}
