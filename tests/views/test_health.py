import errno
import tempfile

import pytest
from django.db import OperationalError, connection

from study.views import health
from tests.factories import enrol_participant, get_auth_headers, make_study

pytestmark = pytest.mark.django_db


def raise_connection_error(*_):
    raise OperationalError("server closed the connection unexpectedly")


def test_healthz_returns_200_when_the_database_is_writable(client):
    response = client.get("/healthz")
    assert (response.status_code, response.text) == (200, "ok")


def test_healthz_returns_503_when_the_database_is_down(client):
    with connection.execute_wrapper(raise_connection_error):
        response = client.get("/healthz")
    assert (response.status_code, response.text) == (503, "The database does not answer.")


def test_healthz_returns_503_when_the_disk_is_full(client, monkeypatch):
    def fail_to_create_file(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fail_to_create_table(execute, query, *arguments):
        if query.startswith("CREATE TABLE"):
            raise OperationalError("could not extend file: No space left on device")
        return execute(query, *arguments)

    monkeypatch.setattr(tempfile, "TemporaryFile", fail_to_create_file)
    health._probe_postgresql_disk.cache_clear()
    with connection.execute_wrapper(fail_to_create_table):
        response = client.get("/healthz")
    assert response.status_code == 503
    assert "disk is full" in response.text


@pytest.mark.django_db(transaction=True)
def test_stimulus_returns_503_until_the_database_is_back(client):
    headers = get_auth_headers(enrol_participant(make_study()))
    with connection.execute_wrapper(raise_connection_error):
        assert client.get("/s/pilot/trials/0", **headers).status_code == 503
    assert client.get("/s/pilot/trials/0", **headers).status_code == 200
