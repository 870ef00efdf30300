import pytest

from study.config.public_url import parse_public_url
from study.errors import StudyError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("", ""),
        (" HTTPS://Study.Example.org:443/ ", "https://study.example.org"),
        ("http://[::1]:8000", "http://[::1]:8000"),
        ("https://étude.example", "https://xn--tude-9oa.example"),
    ],
)
def test_url_is_normalised_to_its_origin(value, expected):
    assert parse_public_url(value) == expected


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("study.example.org", "scheme"),
        ("study.example.org:8000", "scheme"),
        ("https://", "host"),
        ("https://lab.example.org:port", "not a URL"),
        ("https://lab.example.org/study", "Use https://lab.example.org,"),
        ("https://lab.example.org/?a=1", "root"),
    ],
)
def test_url_that_cannot_work_is_refused(value, message):
    with pytest.raises(StudyError, match=message):
        parse_public_url(value)


def test_serve_stops_with_one_message(installation):
    installation.env["WHICHREAL_URL"] = "study.example.org"
    message = installation.run_command("serve", "--port", 0, expected_status=1).stderr
    assert "WHICHREAL_URL" in message
    assert message.count("\n") == 1
