import hashlib
import sqlite3
from contextlib import closing

import pytest
from django.db import connection

from study.data_collection import withdrawals
from study.models import Participant
from study.storage import erasure
from study.trials import identities
from tests.factories import (
    enrol_participant,
    get_auth_headers,
    make_study,
    request_enrolment,
    submit_answers,
)
from tests.sqlite_files import read_sqlite_files

SECRET = "the-enrolling-browsers-secret"


def hash_without_key(text):
    return hashlib.sha256(text.encode()).hexdigest()


def read_database_files():
    return read_sqlite_files(connection.settings_dict["NAME"])


@pytest.mark.parametrize(
    ("secret", "status", "state"),
    [(None, 403, "finished"), ("x" * 32, 403, "finished"), (SECRET, 200, "withdrawn")],
)
def test_withdrawal_requires_the_secret_of_the_enrolment(client, secret, status, state):
    participant = enrol_participant(make_study(), "ann", withdrawal_secret=SECRET)
    submit_answers(participant)
    request = {"query": {"PROLIFIC_PID": "ann"}, "key": "k" * 16, "withdrawal_secret": secret}
    for _ in range(2):
        response = client.post(
            "/s/pilot/withdraw", request, "application/json", **get_auth_headers(participant)
        )
        assert response.status_code == status
    assert Participant.objects.get().state == state


def test_identity_depends_on_secret_key(settings):
    first = identities.hash_recruiter_id("48151", {})
    settings.SECRET_KEY = "another installation"
    assert identities.hash_recruiter_id("48151", {}) != first


def test_migrated_identities_are_keyed_and_still_recognised():
    study = make_study()
    runs = [
        Participant.objects.create(study=study, identity=hash_without_key(hashed_text), **fields)
        for hashed_text, fields in [
            ("id ab3x", {"recruiter_id": "Ab3X", "recruiter_parameters": {"id": "Ab3X"}}),
            ("id 5f3a", {"state": "withdrawn"}),
            (f"key {'k' * 16}", {}),
        ]
    ]
    for _ in range(2):
        identities.migrate_unkeyed_hashes()
        assert not Participant.objects.filter(identity__in=[run.identity for run in runs]).exists()
    requests = [{"query": {"id": "Ab3X"}}, {"query": {"PROLIFIC_PID": "5F3A"}}, {"key": "k" * 16}]
    assert [request_enrolment(study, consent=False, **request) for request in requests] == runs


if connection.vendor == "sqlite":

    @pytest.mark.django_db(transaction=True)
    @pytest.mark.parametrize("has_reader", [False, True])
    def test_withdrawal_erases_id_from_database_files(monkeypatch, has_reader):
        monkeypatch.setattr(erasure, "MAX_PURGE_TIME_FRACTION", float("inf"))
        monkeypatch.setattr(erasure, "_next_purge_time", 0)
        participant = enrol_participant(make_study(), "48151623x")
        submit_answers(participant)
        assert b"48151623x" in read_database_files()
        with closing(sqlite3.connect(connection.settings_dict["NAME"])) as reader:
            if has_reader:
                reader.execute("BEGIN").execute("SELECT * FROM study_participant").fetchall()
            withdrawals.withdraw_participant_by_id(participant.pk)
            assert (b"48151623x" in read_database_files()) == has_reader
        erasure.purge_if_pending()
        content = read_database_files()
        assert b"48151623x" not in content
        assert hash_without_key("id 48151623x").encode() not in content
