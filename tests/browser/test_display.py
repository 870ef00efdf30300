import numpy as np
import pytest

from study.data_collection import progress
from study.models import Pair, Participant, Setting, Study, Trial
from study.storage import image_store
from tests.browser import pages
from tests.installation import wait_until

PRESS_LEFT_DURING_EXPOSURE = """
window.pressCount = 0;
setInterval(() => {
  if (!document.querySelector("[data-phase=exposure]")) return;
  dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
  pressCount += 1;
}, 10);
"""
# Frame timestamps advance by exactly 1/60 s, however busy the machine is.
COUNT_FRAMES = """{
const requestFrame = requestAnimationFrame;
let frameIndex = 0;
requestFrame(function countFrame() {
  frameIndex += 1;
  requestFrame(countFrame);
});
window.requestAnimationFrame = (callback) => requestFrame(() => callback(frameIndex * 1000 / 60));
}"""


@pytest.mark.parametrize(
    ("ratio", "size", "scale"),
    [
        (1, (1280, 800), 2),
        (1.25, (1283, 731), 2),
        (1.5, (1279, 601), 3),
        (2, (1281, 800), 4),
        (2, (768, 1024), 3),
        (3, (1280, 801), 6),
        # Maximised browsers on common laptops.
        (1, (1366, 580), 2),
        (1.5, (1280, 585), 3),
        (1.25, (1093, 479), 2),
    ],
)
def test_images_are_pixel_exact_in_each_window(make_study_url, make_page, ratio, size, scale):
    page = make_page(
        device_scale_factor=ratio, viewport=dict(zip(("width", "height"), size, strict=True))
    )
    pages.start_study(page, make_study_url(exposure_ms=30_000, early_answers=True))
    pages.wait_for_phase(page, "exposure")
    shown_images = pages.capture_shown_images(page)
    page.keyboard.press("ArrowLeft")
    trial = wait_until(Trial.objects.filter(chosen_side="left").first)
    digests = [trial.pair.image, trial.photo.image][
        :: 1 if trial.adversarial_side == "left" else -1
    ]
    for actual, digest in zip(shown_images, digests, strict=True):
        assert np.array_equal(
            actual, image_store.read_pixels(digest).repeat(scale, 0).repeat(scale, 1)
        )
    assert (trial.scale, trial.device_pixel_ratio) == (scale, ratio)


@pytest.mark.parametrize(
    ("size", "window", "ratio", "scale"),
    [
        ((299, 299), (1280, 800), 1, 1),
        ((1024, 701), (1280, 800), 2, 1),
        ((32, 48), (1280, 900), 1.5, 21),
    ],
)
def test_images_are_pixel_exact_at_other_sizes(
    make_study_url, make_page, size, window, ratio, scale
):
    url = make_study_url(exposure_ms=30_000)
    pair = np.random.default_rng(0).integers(0, 256, (2, *size[::-1], 3), dtype=np.uint8)
    Pair.objects.update(
        image=image_store.save_pixels(pair[0]), real_image=image_store.save_pixels(pair[1])
    )
    Setting.objects.update(width=size[0], height=size[1])
    page = make_page(device_scale_factor=ratio, viewport={"width": window[0], "height": window[1]})
    pages.start_study(page, url)
    pages.wait_for_phase(page, "exposure")
    order = 1 if Trial.objects.get(position=0).adversarial_side == "left" else -1
    assert np.array_equal(
        pages.capture_shown_images(page), pair[::order].repeat(scale, 1).repeat(scale, 2)
    )


@pytest.mark.parametrize("exposure_ms", [50, 250])
def test_exposure_lasts_exact_frame_count(make_study_url, page, exposure_ms):
    page.add_init_script(COUNT_FRAMES + pages.build_rounded_clock_script(0.001))
    pages.start_study(page, make_study_url(photo_count=1, exposure_ms=exposure_ms))
    pages.choose_side(page)
    pages.wait_for_screen(page, "exit")
    assert page.evaluate("exposures") == [pytest.approx(exposure_ms, abs=0.01)]
    assert Trial.objects.get().exposure_ms == pytest.approx(exposure_ms, abs=0.01)


def test_answer_is_accepted_only_after_exposure(make_study_url, page):
    page.add_init_script(PRESS_LEFT_DURING_EXPOSURE)
    pages.start_study(page, make_study_url())
    pages.wait_for_phase(page, "choice")
    assert page.evaluate("pressCount") > 0
    assert all((image[20:150, 20:150] == 128).all() for image in pages.capture_shown_images(page))
    page.click(".answer[value=right]")
    trial = wait_until(Trial.objects.exclude(stored_at=None).first)
    assert trial.chosen_side == "right"
    assert min(trial.exposure_ms, trial.longest_frame_ms, trial.response_ms) > 0


def test_small_window_is_screened_out_before_enrolment(make_study_url, make_page):
    page = make_page(viewport={"width": 390, "height": 800}, device_scale_factor=3)
    page.goto(make_study_url(screened_out_code="SMALL"))
    page.click("#small_screen button")
    assert page.inner_text("#code") == "SMALL"
    assert not Participant.objects.exists()
    wait_until(lambda: progress.count_participants(Study.objects.get())["screened out"] == 1, 20)
    page.reload()
    pages.wait_for_screen(page, "small_screen")
    page.set_viewport_size({"width": 1024, "height": 700})
    pages.wait_for_screen(page, "consent")


def test_study_runs_by_touch_without_third_party_requests(make_study_url, make_page, live_server):
    page = make_page(has_touch=True)
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(make_study_url(test_drives=1, break_every=1))
    side = "[data-phase=choice] .answer[value=left]"
    for target in (
        "#consent .main",
        "#instructions .main",
        side,
        ".below .main",
        "#main_trials .main",
        side,
        "#pause .main",
        side,
    ):
        page.tap(target)
    assert "All your answers are saved" in page.inner_text("#exit:visible")
    assert all(url.startswith(live_server.url) for url in requested_urls)
