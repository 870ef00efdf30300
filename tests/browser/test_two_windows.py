"""One run that is opened in two tabs, or in two browsers."""

from datetime import timedelta

import pytest

from study.models import Participant, Trial
from study.trials import handover
from tests.browser import pages
from tests.browser.pages import get_stored_answers
from tests.browser.tabs import BrowserWindow
from tests.installation import wait_until


@pytest.fixture
def window(chromium_path, tmp_path):
    window = BrowserWindow(chromium_path, tmp_path)
    yield window
    window.close()


def start_in_tab(window, url):
    tab = window.open_tab(url)
    tab.confirm_screen("consent")
    tab.confirm_screen("instructions")
    return tab


def open_second_tab(window, url, first):
    second = window.open_tab(url)
    wait_until(lambda: first.evaluate("document.hidden"), 20)
    return second


def try_to_continue(superseded_tab):
    superseded_tab.activate()
    superseded_tab.press_key("Enter")
    superseded_tab.wait_for_screen("other_window")
    # Longer than a trial, after which an unseen trial would take the key as its choice.
    superseded_tab.evaluate("new Promise(done => setTimeout(done, 1200))")
    superseded_tab.press_key("ArrowLeft")


def test_superseded_tab_cannot_submit_answers(make_study_url, window):
    url = make_study_url(photo_count=4, break_every=1)
    first = start_in_tab(window, url)
    first.choose_side("left")
    first.wait_for_screen("pause")
    second = open_second_tab(window, url, first)
    second.wait_for_screen("resumed")

    try_to_continue(first)
    second.activate()
    for screen in ("resumed", "pause", "pause"):
        second.confirm_screen(screen)
        second.choose_side("right")
    second.wait_for_screen("exit")
    assert get_stored_answers() == ["left", "right", "right", "right"]


def test_second_tab_gets_test_drive_feedback(make_study_url, window):
    url = make_study_url(photo_count=4, test_drives=2)
    first = window.open_tab(url)
    first.confirm_screen("consent")
    first.wait_for_screen("instructions")
    second = open_second_tab(window, url, first)
    second.wait_for_screen("instructions")
    try_to_continue(first)
    second.activate()
    second.press_key("Enter")
    second.choose_side("right")
    second.wait_for_phase("correct", "wrong")
    assert get_stored_answers() == ["right"]


def test_second_tab_interrupts_only_current_trial(make_study_url, window):
    url = make_study_url(
        photo_count=4, pairs_per_participant=2, exposure_ms=20_000, early_answers=True
    )
    first = start_in_tab(window, url)
    first.wait_for_phase("exposure")
    second = open_second_tab(window, url, first)
    second.wait_for_screen("resumed")
    first.wait_for_screen("other_window")
    assert get_stored_answers() == ["hidden"]
    assert Participant.objects.get().trials_planned == 3


def test_another_browser_resumes_after_tab_closes(make_study_url, window, page):
    url = make_study_url() + "?id=ann"
    first = start_in_tab(window, url)
    first.choose_side("left")
    wait_until(get_stored_answers, 20)
    first.wait_for_phase("choice")
    first.close()
    wait_until(lambda: get_stored_answers() == ["left", "reloaded"], 20)
    page.goto(url)
    pages.confirm_screen(page, "resumed")
    pages.choose_side(page, "right")
    pages.wait_for_screen(page, "exit")
    assert get_stored_answers() == ["left", "reloaded", "right"]


def test_handover_from_idle_browser_loses_no_trial(make_study_url, make_page, monkeypatch):
    monkeypatch.setattr(handover, "POLL_INTERVAL", timedelta(seconds=0.5))
    url = make_study_url(photo_count=2) + "?id=ann"
    first = make_page()
    first.goto(url)
    pages.confirm_screen(first, "consent")
    pages.wait_for_screen(first, "instructions")
    second = make_page()
    second.goto(url)
    pages.wait_for_screen(first, "other_window")
    pages.confirm_screen(second, "instructions")
    pages.choose_side(second)
    pages.choose_side(second, "right")
    pages.wait_for_screen(second, "exit")
    assert get_stored_answers() == ["left", "right"]


def test_offline_answers_are_kept_and_not_shown_again_in_another_browser(
    make_study_url, make_page, monkeypatch
):
    monkeypatch.setattr(handover, "HANDOVER_TIMEOUT", timedelta(seconds=1))
    url = make_study_url(photo_count=12, pairs_per_participant=6) + "?id=ann"
    first = make_page()
    first.goto(url)
    with first.expect_request_finished(lambda request: request.url.endswith("trials/4")):
        pages.confirm_screen(first, "consent")
    first.context.set_offline(True)
    pages.confirm_screen(first, "instructions")
    for _ in range(3):
        pages.choose_side(first, "left")
    pages.wait_for_phase(first, "choice")

    second = make_page()
    second.goto(url)
    pages.confirm_screen(second, "resumed")
    pages.choose_side(second, "right")
    wait_until(lambda: "right" in get_stored_answers(), 20)
    first.context.set_offline(False)
    pages.wait_for_screen(first, "other_window")
    assert get_stored_answers() == ["left"] * 3 + ["moved"] * 2 + ["right"]
    assert Trial.objects.values("photo").distinct().count() == Trial.objects.count() == 11
