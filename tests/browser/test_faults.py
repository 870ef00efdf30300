"""Network and input faults that must neither lose nor duplicate an answer."""

import pytest

from study.models import Participant, Trial
from tests.browser import pages
from tests.browser.pages import get_stored_answers
from tests.installation import wait_until

BLOCK_STORAGE = """
const blocked = {get() { throw new DOMException("blocked", "SecurityError"); }};
Object.defineProperties(window, {localStorage: blocked, sessionStorage: blocked});
Object.defineProperty(document, "cookie", blocked);
"""


def test_completion_code_appears_only_after_last_answer_is_stored(make_study_url, page):
    pages.start_study(
        page,
        make_study_url(photo_count=1, recruiter="prolific", completed_code="C0DE")
        + "?PROLIFIC_PID=ann",
    )
    pages.wait_for_phase(page, "choice")
    pending_routes = []
    page.route("**/sync", lambda route: pending_routes.append(route))
    pages.choose_side(page)
    pages.wait_for_screen(page, "loading")
    assert "C0DE" not in page.content()
    assert get_stored_answers() == []
    pending_routes[0].continue_()
    assert page.inner_text("#code:visible") == "C0DE"
    assert page.get_attribute("#return", "href").endswith("complete?cc=C0DE")
    assert get_stored_answers() == ["left"]


def test_answers_are_stored_once_despite_outage_and_lost_responses(make_study_url, page):
    page.goto(make_study_url(photo_count=7))
    with page.expect_request_finished(lambda request: request.url.endswith("trials/4")):
        pages.confirm_screen(page, "consent")
    page.context.set_offline(True)
    pages.confirm_screen(page, "instructions")
    sides = ["left", "right", "right", "left", "right", "left", "left"]
    for side in sides[:4]:
        pages.choose_side(page, side)
    pages.wait_for_screen(page, "offline")
    assert get_stored_answers() == []

    def drop_response(route):
        route.fetch()
        route.abort()

    page.route("**/sync", drop_response, times=2)
    page.context.set_offline(False)
    for side in sides[4:]:
        pages.choose_side(page, side)
    pages.wait_for_screen(page, "exit")
    assert get_stored_answers() == sides


@pytest.mark.parametrize(
    "is_blocked", [False, True], ids=["with storage", "with cookies and storage blocked"]
)
def test_reload_keeps_unsent_answers_and_repeats_no_trial(make_study_url, page, is_blocked):
    if is_blocked:
        page.add_init_script(BLOCK_STORAGE)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(make_study_url(photo_count=4, pairs_per_participant=3))
    pages.confirm_screen(page, "consent")
    pages.wait_for_screen(page, "instructions")
    order = list(Trial.objects.order_by("position").values_list("pk", "pair"))
    page.context.route("**/sync", lambda route: route.abort())
    page.keyboard.press("Enter")
    pages.choose_side(page, "right")
    pages.wait_for_phase(page, "exposure", "choice")
    page.reload()
    page.context.unroute("**/sync")
    pages.confirm_screen(page, "resumed")
    pages.choose_side(page)
    pages.choose_side(page)
    code = page.inner_text("#code:visible")
    # A page that is being left may still note that it was hidden.
    assert get_stored_answers() in (
        ["right", cause, "left", "left"] for cause in ("reloaded", "hidden")
    )
    assert list(Trial.objects.order_by("position").values_list("pk", "pair"))[:3] == order
    page.reload()
    assert page.inner_text("#code:visible") == code == Participant.objects.get().code


def test_same_id_gets_same_code_in_another_browser(make_study_url, make_page):
    url = make_study_url(photo_count=1) + "?id=ann"
    first = make_page()
    second = make_page()
    pages.start_study(first, url)
    pages.choose_side(first)
    code = first.inner_text("#code:visible")
    second.goto(url)
    assert second.inner_text("#code:visible") == code


def test_failed_image_request_is_retried_before_trial_starts(make_study_url, page):
    page.route("**/trials/0", lambda route: route.abort())
    pages.start_study(page, make_study_url())
    pages.wait_for_screen(page, "loading")
    pages.wait_for_screen(page, "offline")
    assert Participant.objects.get().trials_shown == 0
    page.unroute("**/trials/0")
    pages.choose_side(page)
    assert wait_until(get_stored_answers) == ["left"]


def test_held_keys_and_double_clicks_give_one_answer(make_study_url, page):
    page.goto(make_study_url())
    pages.wait_for_screen(page, "consent")
    page.keyboard.down("Enter")
    pages.wait_for_screen(page, "instructions")
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert page.is_visible("#instructions")
    page.keyboard.press("Enter")
    # The second keydown is an auto-repeat, which must not answer the second trial.
    for _ in range(2):
        pages.wait_for_phase(page, "choice")
        page.evaluate(pages.WAIT_TWO_FRAMES)
        page.keyboard.down("ArrowLeft")
    page.keyboard.up("ArrowLeft")
    page.dblclick(".answer[value=right]")
    pages.wait_for_phase(page, "choice")
    wait_until(lambda: len(get_stored_answers()) >= 2, 20)
    assert get_stored_answers() == ["left", "right"]
    assert page.inner_text("#count") == "3 / 3"


def test_hiding_or_resizing_interrupts_trial_and_pauses_run(make_study_url, page):
    pages.start_study(page, make_study_url(exposure_ms=30_000))
    pages.wait_for_phase(page, "exposure")
    pages.set_hidden(page, True)
    pages.wait_for_screen(page, "interrupted")
    read_alpha = "canvas => canvas.getContext('2d').getImageData(99, 99, 1, 1).data[3]"
    assert page.locator("#stage canvas").evaluate(read_alpha) == 0
    pages.set_hidden(page, False)
    assert wait_until(get_stored_answers) == ["hidden"]
    assert Participant.objects.get().trials_shown == 1
    page.keyboard.press("Enter")
    pages.wait_for_phase(page, "exposure")
    page.set_viewport_size({"width": 900, "height": 600})
    pages.wait_for_screen(page, "interrupted")
    wait_until(lambda: get_stored_answers() == ["hidden", "resized"])


def test_participant_can_decline_or_withdraw(make_study_url, page):
    page.goto(make_study_url() + "?id=ann")
    page.click("text=I do not agree")
    assert "Nothing about you was stored" in page.inner_text("#exit")
    assert not Participant.objects.exists()
    pages.start_study(page, page.url)
    pages.choose_side(page)
    pages.wait_for_phase(page, "choice")
    page.click("#withdraw-button")
    page.click("#withdraw [value=withdraw]")
    assert "have been erased" in page.inner_text("#exit:visible")
    assert (Trial.objects.count(), Participant.objects.get().recruiter_id) == (0, "")
