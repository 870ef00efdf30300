import pytest

from attacks.results import ignore_progress
from study.errors import StudyError
from study.simulation import http_client, in_process
from tests.factories import make_study


def test_client_answers_every_trial(live_server):
    study = make_study(photo_count=8)
    client = http_client.ParticipantClient(live_server.url, study.slug)
    client.choose_answers = lambda trial_count: [
        {"position": position, "chosen_side": "left"} for position in range(trial_count)
    ]
    client.run_study(in_process.build_enrolment_request(study))
    assert (client.error, client.acknowledged_count) == ("", 8)
    # The page, enter, join and resume, and then an image and an answer for each trial.
    assert len(client.latencies) == 4 + 2 * 8
    participant = study.participants.get()
    assert (participant.state, participant.browser) == ("finished", "Chrome 120")


def test_send_request_raises_the_response_status(live_server):
    client = http_client.ParticipantClient(live_server.url, "unknown")
    with pytest.raises(http_client.ResponseError) as raised:
        client.load_page()
    client.close()
    assert raised.value.status == 404


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://", "http://127.0.0.1:port"])
def test_simulate_participants_rejects_invalid_url(url):
    with pytest.raises(StudyError, match="not a server's address"):
        http_client.simulate_participants(None, 1, url, 1, ignore_progress)
