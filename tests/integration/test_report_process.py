import os
import signal
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from study.simulation.http_client import ParticipantClient, ResponseError
from tests.installation import list_child_pids

PLANNER_PATH = "/admin/study/study/planner/"
LOGIN_SCRIPT = """
from django.contrib.auth.models import User
from django.test import Client
client = Client()
client.force_login(User.objects.get())
print(client.cookies["sessionid"].value)
"""


def has_loaded_scipy(pid):
    return "/scipy/special/" in Path(f"/proc/{pid}/maps").read_text()


def test_planner_runs_in_a_subprocess_that_is_replaced_after_a_crash(installation):
    server = installation.start_server("--no-worker", "--processes", 1)
    session_id = installation.run_command("shell", "-v", 0, "-c", LOGIN_SCRIPT).stdout.strip()
    with closing(ParticipantClient(server.url, "")) as client:
        client.headers["Cookie"] = f"sessionid={session_id}"
        assert b"Planner" in client.send_request(PLANNER_PATH)
        (web_pid,) = list_child_pids(server, "spawn_main")
        (report_pid,) = list_child_pids(SimpleNamespace(pid=web_pid), "spawn_main")
        assert has_loaded_scipy(report_pid)
        assert not has_loaded_scipy(web_pid)

        os.kill(report_pid, signal.SIGKILL)
        with pytest.raises(ResponseError, match="status 503"):
            client.send_request(PLANNER_PATH)
        assert b"Planner" in client.send_request(PLANNER_PATH)
