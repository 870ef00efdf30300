"""Reloads, zooming, restores and browsers with restrictions: no false answer, no endless loop."""

import re
from contextlib import suppress

import pytest
from playwright.sync_api import Error

from study.models import Pair, Participant, Trial
from study.storage import image_store
from tests.browser import pages
from tests.browser.pages import get_stored_answers
from tests.installation import wait_until


def test_reloads_during_outage_interrupt_no_trial(make_study_url, page):
    page.on("dialog", lambda dialog: dialog.accept())
    url = make_study_url(photo_count=4, break_every=2)
    pages.start_study(page, url)
    pages.wait_for_phase(page, "choice")
    api_pattern = re.compile(r"/(sync|enter)$")
    page.context.route(api_pattern, lambda route: route.abort())
    pages.choose_side(page)
    pages.choose_side(page, "right")
    pages.wait_for_screen(page, "pause")
    for _ in range(7):
        page.reload()
        pages.wait_for_screen(page, "offline")
    page.context.unroute(api_pattern)
    page.context.set_offline(True)
    for _ in range(3):
        with page.expect_event("requestfailed"), suppress(Error):
            page.reload()
    page.context.set_offline(False)
    page.goto(url)
    pages.confirm_screen(page, "resumed")
    pages.choose_side(page)
    pages.choose_side(page)
    pages.wait_for_screen(page, "exit")
    assert get_stored_answers() == ["left", "right", "left", "left"]
    assert Participant.objects.get().failed_check == ""


def test_reload_before_exposure_interrupts_no_trial(make_study_url, page):
    page.goto(make_study_url(photo_count=1))
    pages.confirm_screen(page, "consent")
    for _ in range(3):
        pages.wait_for_screen(page, "instructions")
        with page.expect_navigation():
            page.evaluate(
                """() => {
                    document.querySelector("#instructions .main").click();
                    setTimeout(() => location.reload(), 50);
                    window.requestAnimationFrame = () => {};
                }"""
            )
    pages.confirm_screen(page, "instructions")
    pages.choose_side(page)
    pages.wait_for_screen(page, "exit")
    assert get_stored_answers() == ["left"]


def test_reloaded_catch_trial_is_replaced(make_study_url, page):
    page.goto(make_study_url(photo_count=2, catch_trials=1))
    pages.confirm_screen(page, "consent")
    pages.wait_for_screen(page, "instructions")
    catch_trial = Trial.objects.get(kind="catch")
    page.keyboard.press("Enter")
    if catch_trial.position == 1:
        pages.choose_side(page)
        wait_until(get_stored_answers, 20)
    pages.wait_for_phase(page, "choice")
    page.reload()
    pages.confirm_screen(page, "resumed")
    if catch_trial.position == 0:
        pages.choose_side(page)
    pages.choose_side(page, Trial.objects.get(kind="catch", position=2).adversarial_side)
    pages.wait_for_screen(page, "exit")
    assert Participant.objects.get().failed_check == "missed catch trials"


def test_pinch_zoom_interrupts_trial_and_suspends_run(make_study_url, page, browser):
    pages.start_study(page, make_study_url(exposure_ms=30_000))
    pages.wait_for_phase(page, "exposure")
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setPageScaleFactor", {"pageScaleFactor": 3})
    pages.confirm_screen(page, "interrupted")
    assert "zoomed" in page.inner_text("#small_screen:visible")
    assert wait_until(get_stored_answers, 20) == ["zoomed"]
    session.send("Emulation.setPageScaleFactor", {"pageScaleFactor": 1})
    pages.confirm_screen(page, "resumed")
    pages.wait_for_phase(page, "exposure")
    assert Participant.objects.get().browser.endswith(f"Chrome {browser.version.split('.')[0]}")


def test_answers_lost_in_restore_are_resent(make_study_url, page):
    pages.start_study(page, make_study_url(photo_count=4, break_every=3))
    pages.wait_for_phase(page, "choice")
    backup = [Participant.objects.get(), *Trial.objects.all()]
    for side in ("left", "right", "right"):
        pages.choose_side(page, side)
    wait_until(lambda: len(get_stored_answers()) == 3, 20)
    pages.wait_for_screen(page, "pause")
    for row in backup:
        row.save()
    pages.confirm_screen(page, "resumed")
    pages.choose_side(page)
    pages.wait_for_screen(page, "exit")
    assert get_stored_answers() == ["left", "right", "right", "left"]


@pytest.mark.parametrize("step_ms", [50, 100])
def test_rounded_clock_keeps_exposure_duration(make_study_url, page, step_ms):
    page.add_init_script(pages.build_rounded_clock_script(step_ms))
    pages.start_study(page, make_study_url(photo_count=1, exposure_ms=1000))
    pages.choose_side(page)
    pages.wait_for_screen(page, "exit")
    assert get_stored_answers() == ["left"]
    assert page.evaluate("exposures") == [pytest.approx(1000, abs=250)]


def test_study_runs_without_recent_browser_apis(make_study_url, page):
    page.add_init_script("delete AbortSignal.timeout; delete Array.prototype.at;")
    pages.start_study(page, make_study_url(photo_count=1))
    pages.choose_side(page)
    pages.wait_for_screen(page, "exit")
    assert get_stored_answers() == ["left"]


@pytest.mark.parametrize(
    "script",
    [
        "createImageBitmap = () => Promise.reject(new Error('blocked'))",
        "requestAnimationFrame = (callback) => setTimeout(() => callback(0))",
        "delete Object.getPrototypeOf(crypto).getRandomValues",
    ],
    ids=["no decoder", "frozen clock", "modules fail"],
)
def test_unsupported_browser_is_rejected_before_enrolment(make_study_url, browser, script):
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(script)
        page.goto(make_study_url())
        assert "cannot run in this browser" in page.inner_text("#unsupported:visible")
    assert not Participant.objects.exists()


@pytest.mark.parametrize("fault", ["damaged", "missing"])
def test_unloadable_pair_can_be_retried_or_skipped(make_study_url, page, fault):
    url = make_study_url(photo_count=1)
    digest = image_store.save_png(b"not a PNG") if fault == "damaged" else "0" * 64
    Pair.objects.update(image=digest)
    pages.start_study(page, url)
    pages.wait_for_screen(page, "image_failed")
    assert page.is_hidden("#offline")
    with page.expect_request("**/trials/0"):
        page.keyboard.press("Enter")
    pages.wait_for_screen(page, "image_failed")
    page.click("text=Skip this pair")
    pages.wait_for_screen(page, "exit")
    assert get_stored_answers() == ["unloadable"]


def test_offline_test_drive_shows_status_until_feedback(make_study_url, page):
    pages.start_study(page, make_study_url(test_drives=1))
    pages.wait_for_phase(page, "choice")
    page.context.set_offline(True)
    pages.choose_side(page)
    pages.wait_for_screen(page, "loading")
    pages.wait_for_screen(page, "offline")
    page.context.set_offline(False)
    pages.wait_for_phase(page, "correct", "wrong")
