"""Small windows, phones, tablets, other writing directions and accessibility settings."""

import pytest

from study.data_collection import lifecycle
from study.models import Pair, Participant, Study, Tally
from study.trials import quotas
from tests.browser import pages
from tests.browser.pages import get_stored_answers
from tests.installation import wait_until


def make_touch_page(new_page, width, height, ratio):
    viewport = {"width": width, "height": height}
    return new_page(viewport=viewport, device_scale_factor=ratio, is_mobile=True, has_touch=True)


def is_inside_viewport(page, selector):
    box = page.locator(selector).bounding_box()
    size = page.viewport_size
    right = box["x"] + box["width"]
    bottom = box["y"] + box["height"]
    return min(box["x"], box["y"]) >= 0 and right <= size["width"] and bottom <= size["height"]


def test_short_window_offers_full_screen_or_smaller_images(make_study_url, make_page):
    page = make_page(viewport={"width": 1366, "height": 500})
    page.goto(make_study_url())
    page.click("text=Use the full screen")
    page.wait_for_function("() => document.fullscreenElement")
    page.click("text=Continue with smaller images")
    pages.confirm_screen(page, "consent")
    pages.confirm_screen(page, "instructions")
    pages.choose_side(page)
    wait_until(get_stored_answers, 20)
    assert Participant.objects.get().trials.get(position=0).scale == 1


@pytest.mark.parametrize(
    ("width", "height", "ratio", "advice"),
    [(390, 780, 3, "computer or a larger tablet"), (600, 960, 2, "turn your device")],
)
def test_touch_device_shows_only_applicable_advice(
    make_study_url, make_page, width, height, ratio, advice
):
    page = make_touch_page(make_page, width, height, ratio)
    page.goto(make_study_url())
    text = page.inner_text("#small_screen:visible")
    assert advice in text
    assert not any(word in text for word in ("zoom", "full screen", "smaller", "make it larger"))


def test_screen_out_during_run_is_final_and_releases_reservations(make_study_url, page):
    pages.start_study(
        page, make_study_url(break_every=1, completed_code="DONE", screened_out_code="SMALL")
    )
    pages.choose_side(page)
    pages.wait_for_screen(page, "pause")
    page.set_viewport_size({"width": 400, "height": 400})
    page.keyboard.press("Enter")
    page.click("text=I cannot make it larger")
    assert page.inner_text("#code:visible") == "SMALL"
    assert Participant.objects.get().state == "screened out"
    assert set(Tally.objects.values_list("held", flat=True)) == {0}
    page.set_viewport_size({"width": 1280, "height": 800})
    page.reload()
    assert page.inner_text("#code:visible") == "SMALL"


def test_answer_buttons_stay_in_viewport_after_rotation(make_study_url, make_page):
    page = make_touch_page(make_page, 960, 600, 2)
    pages.start_study(page, make_study_url())
    pages.wait_for_phase(page, "choice")
    page.set_viewport_size({"width": 600, "height": 960})
    wait_until(lambda: is_inside_viewport(page, ".answer[value=right]"), 10)
    page.tap(".answer[value=right]")
    assert wait_until(get_stored_answers, 20) == ["right"]


@pytest.mark.parametrize("language", ["he", "en"])
def test_right_to_left_text_does_not_swap_sides(make_study_url, page, language):
    page.goto(
        make_study_url(texts={"language": language, "consent": "שלום, עולם!", "left": "שמאל"})
    )
    paragraph = page.locator("#consent p")
    assert paragraph.evaluate("element => getComputedStyle(element).direction") == "rtl"
    pages.confirm_screen(page, "consent")
    pages.confirm_screen(page, "instructions")
    pages.wait_for_phase(page, "choice")
    page.mouse.click(400, 400, delay=100)
    assert wait_until(get_stored_answers, 20) == ["left"]


def test_forced_colours_keep_the_grey_background(make_study_url, make_page):
    page = make_page(forced_colors="active", color_scheme="dark")
    pages.start_study(page, make_study_url(exposure_ms=30_000))
    pages.wait_for_phase(page, "exposure")
    assert pages.take_screenshot(page)[[100, 400, 740], 20].tolist() == [[128] * 3] * 3


def test_double_click_on_button_selects_no_text(make_study_url, page):
    page.goto(make_study_url(exposure_ms=30_000))
    for screen, next_screen in (("consent", "instructions"), ("instructions", "stage")):
        page.hover(f"#{screen} .main")
        for click_count in (1, 2):
            page.mouse.down(click_count=click_count)
            page.mouse.up(click_count=click_count)
            page.wait_for_selector(f"#{next_screen}:not([hidden])", state="attached")
        assert page.evaluate("getSelection().type") != "Range"


def test_instructions_reflect_early_answers(make_study_url, page):
    page.goto(make_study_url(early_answers=True))
    pages.confirm_screen(page, "consent")
    instructions = page.inner_text("#instructions:visible")
    assert "as soon as you are ready" in instructions
    assert "vanish" not in instructions


def test_trial_counts_exclude_left_out_pairs(make_study_url, page):
    url = make_study_url(
        photo_count=5, test_drives=1, opened=False, texts={"consent": "It has {trials} pairs."}
    )
    study = Study.objects.get()
    Pair.objects.filter(pk=quotas.get_main_pairs(study).first().pk).update(left_out=True)
    lifecycle.open_study(study)
    page.goto(url)
    assert "It has 3 pairs" in page.inner_text("#consent:visible")
    page.keyboard.press("Enter")
    pages.confirm_screen(page, "instructions")
    pages.answer_test_drive(page)
    assert "Now come 3 pairs" in page.inner_text("#main_trials:visible")
    assert page.inner_text("#count") == "1 / 3"


def test_unknown_slug_and_overlong_id_show_explanations(make_study_url, page):
    url = make_study_url()
    assert page.goto(url.replace("pilot", "pliot")).status == 404
    assert "copied whole" in page.inner_text("body")
    page.goto(f"{url}?id={'a' * 201}")
    assert "id in this link cannot be used" in page.inner_text("#exit:visible")
