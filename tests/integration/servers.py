"""Temporary servers on loopback, which a test may kill and restart."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg2
import pytest

from tests.installation import find_free_port, is_port_open, list_child_pids, wait_until


class Server:
    user = None

    def __enter__(self):
        self.port = find_free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="whichreal-server-"))
        if self.user:
            shutil.chown(self.directory, self.user)
        self.command = list(map(str, self.build_command()))
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def start(self):
        def ensure_running():
            # The server may exit at once while the killed processes still hold its files.
            if not self.process or self.process.poll() is not None:
                redirects = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self.process = subprocess.Popen(
                    self.command, cwd=self.directory, user=self.user, **redirects
                )
            return is_port_open(self.port) and self.is_ready()

        self.process = None
        wait_until(ensure_running)

    def is_ready(self):
        return True

    def kill(self):
        if self.process.poll() is None:
            # SIGSTOP prevents it from forking while its children are listed.
            self.process.send_signal(signal.SIGSTOP)
            for pid in [*list_child_pids(self.process), self.process.pid]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.process.wait()


def find_program(name, *fallback_paths):
    return (
        shutil.which(name)
        or max(fallback_paths, default=None)
        or pytest.skip(f"{name} is not installed")
    )


class Postgres(Server):
    user = "nobody" if os.geteuid() == 0 else None

    def build_command(self):
        initdb = find_program("initdb", *Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        command = [initdb, "-A", "trust", "-U", "tests", "-E", "UTF8", "-N", "data"]
        subprocess.run(command, check=True, capture_output=True, cwd=self.directory, user=self.user)
        self.url = f"postgres://tests@127.0.0.1:{self.port}/postgres"
        arguments = ["-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", self.directory]
        return [Path(initdb).with_name("postgres"), *arguments]

    def is_ready(self):
        with suppress(psycopg2.OperationalError), closing(psycopg2.connect(self.url)):
            return True

    def _execute(self, statement):
        with closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            connection.cursor().execute(statement)

    def create_database(self, name, tablespace="pg_default"):
        self._execute(f"CREATE DATABASE {name} TABLESPACE {tablespace}")
        return self.url.removesuffix("postgres") + name

    @contextmanager
    def create_database_on_disk(self, disk, name):
        location = disk / "tables"
        location.mkdir()
        shutil.chown(location, self.user or os.geteuid())
        self._execute(f"CREATE TABLESPACE {name} LOCATION '{location}'")
        try:
            yield self.create_database(name, tablespace=name)
        finally:
            self._execute(f"DROP DATABASE {name} WITH (FORCE)")
            self._execute(f"DROP TABLESPACE {name}")


class Redis(Server):
    def build_command(self):
        self.url = f"redis://127.0.0.1:{self.port}/0"
        return [
            find_program("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            self.port,
            "--save",
            "",
        ]


class SeaweedFS(Server):
    KEYS = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "only-on-loopback"}

    def build_command(self):
        self.env = self.KEYS | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "STORAGE_URL": "s3://whichreal/images",
        }
        port_options = ["master.port", "volume.port", "filer.port"]
        port_options += [f"{name}.grpc" for name in [*port_options, "s3.port"]]
        return [
            *("env", *(f"{name}={value}" for name, value in self.KEYS.items())),
            *(find_program("weed"), "server", "-s3", f"-s3.port={self.port}", "-s3.port.iceberg=0"),
            *("-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=16", "-volume.max=50", "-master.electionTimeout=200ms"),
            *(f"-{name}={find_free_port()}" for name in port_options),
        ]

    def is_ready(self):
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError

        keys = {name.lower(): value for name, value in self.KEYS.items()}
        client = boto3.client("s3", "us-east-1", endpoint_url=self.env["AWS_ENDPOINT_URL"], **keys)
        with suppress(BotoCoreError, ClientError):
            client.create_bucket(Bucket="whichreal")
        with suppress(BotoCoreError, ClientError):
            return client.put_object(Bucket="whichreal", Key="ready", Body=b"x" * 5000)
