"""The status of every URL of a study, for each kind of user."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from study.admin.urls import STUDY_ROUTES
from study.models import Pair, Study
from tests.admin.forms import build_url
from tests.factories import enrol_participant, make_study, submit_answers

MODEL_ADMIN_ROUTES = ["change/", "history/", "delete/"]
# For an open study's own researcher: the statuses of a GET and of an empty POST.
OWNER_STATUSES = {
    "": (200, 200),
    "do/<slug:action>/": (405, 302),
    "preview/": (302, 302),
    "texts/": (200, 200),
    "photos/": (200, 302),
    "photos/photos.zip": (200, 200),
    "photos/upload/": (405, 400),
    "photos/labels/": (405, 302),
    "settings/": (405, 302),
    "settings/paper/": (200, 200),
    "settings/new/<slug:family>/": (200, 200),
    "settings/<int:setting_id>/": (200, 200),
    "settings/<int:setting_id>/<slug:action>/": (405, 302),
    "pairs/": (200, 200),
    "pairs/<int:pair_id>/": (200, 302),
    "pairs/<int:pair_id>/difference.png": (200, 200),
    "images/<slug:digest>.png": (200, 200),
    "defences/": (200, 200),
    "participants/": (200, 200),
    "participants/payments.csv": (200, 200),
    "participants/remove-ids/": (405, 302),
    "participants/<int:participant_id>/erase/": (405, 302),
    "report/": (200, 200),
    "report/figure/<slug:name>.svg": (200, 200),
    "report/bundle.zip": (200, 200),
    "report/files/<path:name>": (200, 200),
    "change/": (200, 200),
    "history/": (200, 200),
    "delete/": (403, 403),
}


def build_urls(study, row_source=None):
    """Return each route's URL for `study`, with the row ids of `row_source` or of `study`."""
    row_source = row_source or study
    pair = Pair.objects.filter(setting__study=row_source).first()
    values = {
        "<int:setting_id>": pair.setting_id,
        "<int:pair_id>": pair.pk,
        "<int:participant_id>": row_source.participants.first().pk,
        "<slug:digest>": pair.image,
        "<slug:action>": "discard",
        "<slug:family>": "D2B",
        "<slug:name>": "forest",
        "<path:name>": "trials.csv",
    }
    routes = [route for route, _, _ in STUDY_ROUTES] + MODEL_ADMIN_ROUTES
    return {
        route: build_url(study, re.sub("<.*?>", lambda match: str(values[match[0]]), route))
        for route in routes
    }


def fetch_statuses(client, urls):
    return {
        route: (client.get(url).status_code, client.post(url).status_code)
        for route, url in urls.items()
    }


@pytest.fixture
def study(db):
    study = make_study(title="Secret pilot")
    submit_answers(enrol_participant(study, "ann"))
    return study


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_anonymous_user_is_redirected_to_login(study, client, method):
    for url in build_urls(study).values():
        response = client.generic(method, url)
        assert (response.status_code, response.url) == (302, f"/admin/login/?next={url}")


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_other_researcher_cannot_access_study(study, sign_in_researcher, method):
    client = sign_in_researcher("other")
    for route, url in build_urls(study).items():
        response = client.generic(method, url)
        # Django's own views redirect to the index if the object is not in their queryset.
        expected = (302, "/admin/") if route in MODEL_ADMIN_ROUTES else (404, None)
        assert (response.status_code, response.get("Location")) == expected, route


@pytest.mark.parametrize("url", ["/admin/", "/admin/study/study/", "/admin/study/study/add/"])
def test_other_researcher_does_not_see_study_title(study, sign_in_researcher, url):
    response = sign_in_researcher("other").get(url)
    assert response.status_code == 200
    assert "Secret pilot" not in response.text


def test_rows_of_other_study_are_inaccessible_through_shared_study(study, sign_in_researcher):
    shared_study = make_study(slug="shared", photo_count=0, opened=False, with_pairs=False)
    urls = build_urls(shared_study, row_source=study)
    row_urls = {route: url for route, url in urls.items() if re.search("_id>|digest", route)}
    assert fetch_statuses(sign_in_researcher("other", shared_study), row_urls) == {
        "settings/<int:setting_id>/": (404, 404),
        # The dashboard then says that the setting has already been deleted.
        "settings/<int:setting_id>/<slug:action>/": (405, 302),
        "pairs/<int:pair_id>/": (404, 404),
        "pairs/<int:pair_id>/difference.png": (404, 404),
        "images/<slug:digest>.png": (404, 404),
        "participants/<int:participant_id>/erase/": (405, 404),
    }
    assert Pair.objects.count() == 8


@pytest.mark.slow
def test_owner_accesses_every_page_and_cannot_delete_answers(study, sign_in_researcher):
    assert fetch_statuses(sign_in_researcher("owner", study), build_urls(study)) == OWNER_STATUSES
    assert Study.objects.get().participants.get().trials.count() == 8


@pytest.mark.slow
def test_query_count_is_independent_of_study_size(sign_in_researcher):
    query_counts = []
    for size in (1, 4):
        study = make_study(slug=f"size{size}", photo_count=6 * size, setting_count=2 * size)
        for index in range(2 * size):
            submit_answers(enrol_participant(study, f"id{index}"))
        client = sign_in_researcher(study.slug, study)
        with CaptureQueriesContext(connection) as queries:
            for route in ("", "photos/", "pairs/", "participants/", "report/", "change/"):
                assert client.get(build_url(study, route)).status_code == 200
        query_counts.append(len(queries))
    assert query_counts[0] == query_counts[1]
