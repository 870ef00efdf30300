"""Reading a participant's id from the link, through the page and the enrolment view."""

import secrets

import pytest

from study.models import Participant
from tests.factories import make_study

pytestmark = pytest.mark.django_db


def enrol_with_query(client, query_string):
    query = client.get(f"/s/pilot/?{query_string}").context["config"]["query"]
    request = {"query": query, "key": secrets.token_hex(16), "consent": True}
    return client.post("/s/pilot/join", request, "application/json").json()


@pytest.mark.parametrize(
    ("recruiter", "query_string", "expected_id"),
    [
        ("link", "id=+seat+4+", "seat 4"),
        ("link", "id=50%25off", "50%off"),
        ("link", "id=what?", "what?"),
        ("link", "id=%7B1b4e-28ba%7D", "{1b4e-28ba}"),
        ("link", "ID=Ab3X", "Ab3X"),
        ("link", "workerId=A2TURK&hitId=3", "A2TURK"),
        ("link", "participant_id=7", "7"),
        ("link", "subject_id=7", "7"),
        ("link", "id=null&PROLIFIC_PID=5f3a", "5f3a"),
        ("prolific", "lang=de?PROLIFIC_PID=5f3a&STUDY_ID=1", "5f3a"),
        ("prolific", "PROLIFIC_PID=5f3a?STUDY_ID=1", "5f3a"),
        ("prolific", "STUDY_ID=1&amp;PROLIFIC_PID=5f3a", "5f3a"),
        ("prolific", "prolific_pid=5f3a", "5f3a"),
        ("prolific", "PROLIFIC_PID=5f3a&PROLIFIC_PID={{%PROLIFIC_PID%}}", "5f3a"),
        ("prolific", f"PROLIFIC_PID=5f3a&SESSION_ID={'x' * 300}", "5f3a"),
    ],
)
def test_recruiter_id_is_parsed_from_query(client, recruiter, query_string, expected_id):
    make_study(recruiter=recruiter, completed_code="C0DE")
    enrol_with_query(client, query_string)
    assert Participant.objects.get().recruiter_id == expected_id


@pytest.mark.parametrize(
    "value",
    ["", "null", "undefined", "None", "%SURVEY_CODE%", "%CANDIDATE%", "${e://Field/id}", "[id]"],
)
def test_unfilled_placeholder_is_not_an_id(client, value):
    make_study()
    assert enrol_with_query(client, f"id={value}") != enrol_with_query(client, f"id={value}")
    assert list(Participant.objects.values_list("recruiter_id", flat=True)) == ["", ""]


def test_only_service_ids_ignore_case(client):
    make_study()
    assert enrol_with_query(client, "id=Ab3X") != enrol_with_query(client, "id=aB3x")
    assert enrol_with_query(client, "PROLIFIC_PID=5F3A") == enrol_with_query(
        client, "PROLIFIC_PID=5f3a"
    )


def test_only_service_parameters_are_stored(client):
    make_study(recruiter="connect", completed_code="C0DE")
    enrol_with_query(client, "participantId=A1&assignmentId=B&email=ann@example.org")
    parameters = Participant.objects.get().recruiter_parameters
    assert parameters == {"participantId": "A1", "assignmentId": "B"}


def test_admin_lists_unrecognised_parameter_names(admin_client, client):
    study = make_study()
    enrol_with_query(client, "panellist=4711")
    html = admin_client.get(f"/admin/study/study/{study.pk}/participants/").content.decode()
    assert "the link had panellist" in html
    assert "4711" not in str(Participant.objects.get().recruiter_parameters)
