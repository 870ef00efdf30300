import pytest

from tests.factories import make_study


@pytest.fixture
def make_study_url(live_server):
    """Return a function that opens a study with short exposures and returns its URL."""

    def make_url(**options):
        make_study(**{"photo_count": 3, "test_drives": 0, "exposure_ms": 200} | options)
        return f"{live_server.url}/s/pilot/"

    return make_url
