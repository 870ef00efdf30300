"""Running whichreal's commands as subprocesses, on a separate data directory."""

import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psycopg2
import tomli_w

from tests.photos import write_photos

REPOSITORY_ROOT = Path(__file__).parent.parent


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout} s."
        time.sleep(0.1)
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def list_child_pids(process, command_substring=""):
    """Return the ids of the children of `process` whose command has `command_substring`."""
    listing = subprocess.run(
        ["ps", "-ww", "-o", "pid=,args=", "--ppid", str(process.pid)],
        capture_output=True,
        text=True,
    )
    return [
        int(line.split()[0]) for line in listing.stdout.splitlines() if command_substring in line
    ]


class Installation:
    def __init__(self, directory, data_directory=None):
        self.directory = directory
        self.data_directory = data_directory or directory / "data"
        self.program = [sys.executable, str(REPOSITORY_ROOT / "manage.py")]
        self.env = os.environ | {
            "WHICHREAL_HOME": str(self.data_directory),
            "XDG_CACHE_HOME": str(directory / "cache"),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
            "DATABASE_URL": "",
            # Without cached bytecode, each command compiles the whole project again.
            "PYTHONDONTWRITEBYTECODE": "",
        }
        self.processes = []

    @classmethod
    def from_settings(cls, settings):
        """Return an installation that shares this process's data directory and database."""
        installation = cls(settings.HOME, data_directory=settings.HOME)
        installation.env["DATABASE_URL"] = os.environ["DATABASE_URL"]
        return installation

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def run_command(self, *arguments, expected_status=0):
        result = subprocess.run(
            [*self.program, *map(str, arguments)],
            env=self.env,
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert result.returncode == expected_status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    def start_command(self, *arguments):
        log = self.directory / f"process-{len(self.processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*self.program, *map(str, arguments)],
                env=self.env,
                cwd=self.directory,
                stdout=output,
                stderr=output,
            )
        process.log = log
        self.processes.append(process)
        return process

    def start_server(self, *options, port=0, command="serve"):
        server = self.start_command(command, "--port", port, *options)

        def match_announcement():
            assert server.poll() is None, server.log.read_text()
            return re.search(
                r"Admin: +(\S+)/admin/.*(Data|Participants):", server.log.read_text(), re.S
            )

        announcement = wait_until(match_announcement)
        server.url = announcement[1]
        password = re.search(r"Password: +(\S+)", announcement[0])
        server.password = password and password[1]
        return server

    def fetch_rows(self, sql):
        if url := self.env["DATABASE_URL"]:
            connection = psycopg2.connect(url)
        else:
            connection = sqlite3.connect(self.data_directory / "whichreal.sqlite3", timeout=30)
        with closing(connection):
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.fetchall()

    def load_study(self, photo_count, settings, expected_status=0, **options):
        """Write photos and a study file with the slug `pilot`, and load it."""
        write_photos(self.directory / f"photos-{photo_count}", photo_count)
        study = {
            "slug": "pilot",
            "photos": f"photos-{photo_count}",
            **options,
            "settings": settings,
        }
        (self.directory / "pilot.toml").write_text(tomli_w.dumps(study))
        return self.run_command("loadstudy", "pilot.toml", expected_status=expected_status)
