"""oTree's side of the load benchmark: a one-field page with no images, once for each round."""

import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from tests.installation import find_free_port, is_port_open, wait_until

PROJECT_FILES = {
    "settings.py": """
SESSION_CONFIGS = [dict(name="choice", app_sequence=["choice"], num_demo_participants=1)]
SESSION_CONFIG_DEFAULTS = dict(real_world_currency_per_point=1, participation_fee=0)
LANGUAGE_CODE, REAL_WORLD_CURRENCY_CODE, USE_POINTS = "en", "USD", True
ADMIN_USERNAME, ADMIN_PASSWORD, SECRET_KEY = "admin", None, "benchmark"
""",
    "choice/__init__.py": """
from otree.api import *
class C(BaseConstants):
    NAME_IN_URL, PLAYERS_PER_GROUP, NUM_ROUNDS = "choice", None, {round_count}
class Subsession(BaseSubsession): pass
class Group(BaseGroup): pass
class Player(BasePlayer):
    side = models.IntegerField()
class Choice(Page):
    form_model, form_fields = "player", ["side"]
page_sequence = [Choice]
""",
    "choice/Choice.html": "{{{{ block content }}}}{{{{ formfields }}}}{{{{ endblock }}}}",
    "_static/empty.txt": "",
}


def measure_throughput(program: Path, participant_count: int, round_count: int) -> dict[str, Any]:
    """Start oTree on SQLite, and run `participant_count` concurrent participants against it."""
    with tempfile.TemporaryDirectory() as directory:
        for name, text in PROJECT_FILES.items():
            Path(directory, name).parent.mkdir(exist_ok=True)
            Path(directory, name).write_text(text.format(round_count=round_count))
        port = find_free_port()
        environment = os.environ | {
            "OTREE_PRODUCTION": "1",
            "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
            "DATABASE_URL": "sqlite:///db.sqlite3",
        }
        server = subprocess.Popen(
            [program, "prodserver1of2", f"127.0.0.1:{port}"],
            cwd=directory,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            wait_until(lambda: is_port_open(port))
            return _run_session(port, participant_count, round_count)
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _run_session(port: int, participant_count: int, round_count: int) -> dict[str, Any]:
    def call_api(path: str, message: dict[str, Any]) -> Any:
        url = f"http://127.0.0.1:{port}/api/{path}"
        return json.load(urllib.request.urlopen(url, json.dumps(message).encode()))

    # Creating the session is not timed, though whichreal's enrolment is.
    options = {"session_config_name": "choice", "num_participants": participant_count}
    session = call_api("sessions", options)
    participants = call_api(f"get_session/{session['code']}", {})["participants"]
    latencies: list[float] = []

    def run_participant(participant: dict[str, Any]) -> int:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

        def send_request(path: str, form: str | None = None) -> str:
            """Return the path that the response redirects to, or ""."""
            start_time = time.perf_counter()
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            connection.request("POST" if form else "GET", path, form, headers)
            response = connection.getresponse()
            response.read()
            latencies.append(time.perf_counter() - start_time)
            assert response.status < 400, response.status
            return re.sub(r"^http://[^/]+", "", response.headers.get("Location", ""))

        page_path = send_request(f"/InitializeParticipant/{participant['code']}")
        for _ in range(round_count):
            send_request(page_path)
            page_path = send_request(page_path, "side=1")
            assert page_path, "oTree did not accept the answer."
        return round_count

    start_time = time.perf_counter()
    with ThreadPoolExecutor(participant_count) as pool:
        answer_count = sum(pool.map(run_participant, participants))
    return {
        "acknowledged": answer_count,
        "trials_per_second": round(answer_count / (time.perf_counter() - start_time), 1),
        "p99_ms": round(1000 * float(np.percentile(latencies, 99)), 1),
    }
