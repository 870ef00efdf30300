"""The admin's scripts: auto-refresh, session expiry and connection loss. Also its phone layout."""

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from study.data_collection import lifecycle
from study.generation.pairs import queue_missing_pairs
from study.models import Job, Pair, Study
from tests.admin.forms import build_url
from tests.browser import pages
from tests.factories import enrol_participant, make_study, submit_answers
from tests.photos import write_photos


@pytest.fixture
def open_page(live_server, admin_user, page):
    pages.sign_in(page, live_server.url, "admin", "password")
    page.clock.install()
    return lambda study, route="": page.goto(live_server.url + build_url(study, route))


def test_paused_study_keeps_updating(page, open_page):
    study = make_study()
    participant = enrol_participant(study)
    lifecycle.close_study(study)
    open_page(study)
    submit_answers(participant)
    page.clock.fast_forward(10_000)
    expect(page.locator("#collect")).to_contain_text("1 finished")


def test_refresh_reports_sign_out_and_connection_loss(page, open_page):
    open_page(make_study())
    page.route(page.url, lambda route: route.abort(), times=1)
    page.clock.fast_forward(10_000)
    expect(page.get_by_text("The server is not answering")).to_be_visible()
    Session.objects.all().delete()
    page.clock.fast_forward(10_000)
    expect(page.get_by_text("You are signed out")).to_be_visible()


@pytest.mark.parametrize(("route", "name"), [("texts/", "left"), ("change/", "title")])
def test_form_survives_sign_out(live_server, page, open_page, route, name):
    study = make_study(opened=False)
    open_page(study, route)
    page.fill(f"#id_{name}", "Typed")
    Session.objects.all().delete()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("You are signed out")).to_be_visible()
    pages.sign_in(page.context.new_page(), live_server.url, "admin", "password")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".messagelist .success")).to_be_visible()
    study = Study.objects.get()
    assert (study.texts | {"title": study.title})[name] == "Typed"


def test_upload_after_sign_out_names_cause(page, open_page, tmp_path):
    open_page(make_study(opened=False))
    Session.objects.all().delete()
    page.set_input_files("#upload [type=file]", write_photos(tmp_path / "photos", 1))
    expect(page.locator("#upload .error")).to_contain_text("you are signed out")


def test_error_disappears_once_photos_are_added(page, open_page, tmp_path):
    open_page(make_study(photo_count=0, opened=False))
    file = {"name": "labels.csv", "mimeType": "text/csv", "buffer": b"image,label\n"}
    page.set_input_files("[name=labels]", file)
    page.get_by_role("button", name="Read labels").click()
    expect(page.locator(".messagelist")).to_contain_text("Add the photos first")
    page.set_input_files("#upload [type=file]", write_photos(tmp_path / "photos", 1))
    expect(page.locator(".messagelist .error")).to_have_count(0)


def test_cancel_button_of_defences_leaves_generation_queued(page, open_page):
    study = make_study(photo_count=4, setting_count=2, opened=False)
    study.settings.last().pairs.all().delete()
    queue_missing_pairs(study)
    open_page(study, "defences/")
    page.get_by_role("button", name="Run").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    assert Job.objects.get(state="queued").kind == Job.Kind.GENERATE


def test_no_page_scrolls_horizontally_on_phone(page, open_page):
    study = make_study(setting_count=2, recruiter="prolific", completed_code="CODE")
    study.settings.filter(label="BIM1").update(label="a_long_label_without_any_space_" * 3)
    submit_answers(enrol_participant(study, "5f1e2d3c4b5a69788796a5b4"))
    pair = Pair.objects.first()
    routes = ["", "change/", "texts/", "photos/", "pairs/", "defences/", "participants/"]
    routes += [f"pairs/{pair.pk}/", f"settings/{pair.setting_id}/", "settings/new/supplied/"]
    routes += ["settings/paper/", "../planner/", "../add/", "../"]
    page.set_viewport_size({"width": 390, "height": 800})
    widths = {}
    for route in routes:
        open_page(study, route)
        widths[route] = page.evaluate("document.documentElement.scrollWidth")
    assert widths == dict.fromkeys(routes, 390)
