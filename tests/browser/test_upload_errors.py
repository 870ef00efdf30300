import pytest

from tests.admin.forms import build_url
from tests.browser import pages
from tests.factories import make_study
from tests.photos import write_photos


@pytest.mark.parametrize(("status", "expected"), [(413, "too large"), (502, "HTTP 502")])
def test_proxy_error_is_named(live_server, admin_user, page, tmp_path, status, expected):
    study = make_study(opened=False)
    pages.sign_in(page, live_server.url, "admin", "password")
    page.goto(live_server.url + build_url(study))
    page.route("**/upload/", lambda route: route.fulfill(status=status, body="<h1>nginx</h1>"))
    page.set_input_files("#upload [type=file]", write_photos(tmp_path / "photos", 1))
    assert expected in page.inner_text("#upload .error")


def test_file_over_upload_limit_is_not_sent(live_server, admin_user, page, tmp_path, settings):
    settings.MAX_UPLOAD_BYTES = 10_000
    study = make_study(photo_count=0, opened=False)
    pages.sign_in(page, live_server.url, "admin", "password")
    page.goto(live_server.url + build_url(study))
    page.set_input_files("#upload [type=file]", write_photos(tmp_path / "photos", 1))
    assert "it is over 0.00001 GB" in page.inner_text("#upload .error")
    assert not study.photos.exists()
