import numpy as np
import pytest
from django.test import Client

from study.models import Participant
from study.storage import image_store
from study.trials import tokens
from tests.factories import (
    VISIT,
    decode_stimulus,
    enrol_participant,
    get_auth_headers,
    make_study,
    send_sync,
)

pytestmark = pytest.mark.django_db


def test_stimulus_length_and_headers_do_not_reveal_the_real_side(client):
    participant = enrol_participant(make_study())
    trial = participant.trials.get(position=0)
    responses = {}
    for side in ("left", "right"):
        participant.trials.update(adversarial_side=side)
        responses[side] = client.get("/s/pilot/trials/0", **get_auth_headers(participant))
    real = image_store.read_pixels(trial.photo.image)
    adversarial = image_store.read_pixels(trial.pair.image)
    assert np.array_equal(decode_stimulus(responses["left"]), [adversarial, real])
    assert np.array_equal(decode_stimulus(responses["right"]), [real, adversarial])
    assert len(responses["left"].content) == len(responses["right"].content)
    assert responses["left"].headers == responses["right"].headers
    assert "no-store" in responses["left"]["Cache-Control"]


def test_stimulus_is_served_only_for_unshown_trials_within_the_lookahead(client):
    participant = enrol_participant(make_study())
    send_sync(participant, shown=1)
    statuses = [
        client.get(f"/s/pilot/trials/{position}", **get_auth_headers(participant)).status_code
        for position in range(7)
    ]
    assert statuses == [403, 200, 200, 200, 200, 403, 403]


def test_participant_token_is_valid_only_for_its_study(client):
    make_study()
    participant = enrol_participant(make_study(slug="other"))
    forged = {"headers": {"Authorization": f"Bearer {participant.pk}-{participant.code}:x"}}
    assert client.get("/s/pilot/trials/0", **get_auth_headers(participant)).status_code == 403
    assert client.get("/s/other/trials/0", **forged).status_code == 403
    assert client.get("/s/other/trials/0").status_code == 403


def test_access_token_is_valid_only_for_its_study(client):
    make_study(opened=False)
    other_study = make_study(slug="other")
    message = {
        "key": "k" * 16,
        "consent": True,
        "study_pass": tokens.sign_access_token(other_study, "preview"),
    }
    assert client.post("/s/pilot/enter", message, "application/json").status_code == 403


@pytest.mark.parametrize(
    "answer",
    [
        {"position": 0},
        {"position": 0, "chosen_side": "up"},
        {"position": 0, "chosen_side": "left", "response_ms": -1},
        "left",
    ],
)
def test_sync_rejects_malformed_answer(client, answer):
    participant = enrol_participant(make_study())
    message = {"visit": VISIT, "answers": [answer]}
    headers = get_auth_headers(participant)
    assert client.post("/s/pilot/sync", message, "application/json", **headers).status_code == 400
    assert client.get("/s/pilot/sync", **headers).status_code == 405
    assert Participant.objects.get().trials_done == 0


def test_page_escapes_texts_and_loads_no_external_resource(client):
    consent = "**Bold** <script>alert(1)</script> [x](javascript:alert(1)) ![x](https://tracker.example/x.png)"
    make_study(title="<b>Pilot", texts={"consent": consent, "question": "<img src=x> *Echt?*"})
    response = client.get("/s/pilot/?id=</script><i>")
    html = response.content.decode()
    assert "<strong>Bold</strong>" in html
    assert "<em>Echt?</em>" in html
    for markup in ("<script>alert", 'href="javascript', "<img", "<b>", "<i>"):
        assert markup not in html
    assert "default-src 'self'" in response["Content-Security-Policy"]
    assert not response.cookies


def test_unknown_study_and_oversized_position_are_not_found(client):
    headers = get_auth_headers(enrol_participant(make_study()))
    assert client.get("/s/unknown/").status_code == 404
    assert client.post("/s/unknown/join", {"key": "k" * 16}, "application/json").status_code == 404
    assert client.get(f"/s/pilot/trials/{10**20}", **headers).status_code == 404


def test_participant_endpoints_need_no_csrf_token_and_set_no_cookie():
    make_study()
    client = Client(enforce_csrf_checks=True)
    response = client.post("/s/pilot/join", {"key": "k" * 16, "consent": True}, "application/json")
    headers = {"Authorization": f"Bearer {response.json()['token']}"}
    message = {"visit": VISIT, "resume": True}
    response = client.post("/s/pilot/sync", message, "application/json", headers=headers)
    assert response.json()["planned"] == 8
    assert not client.cookies
