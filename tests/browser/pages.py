"""Actions on the participant's page and in the admin."""

import io

import numpy as np
from PIL import Image

ARROW_KEYS = {"left": "ArrowLeft", "right": "ArrowRight"}
# Playwright's selector waits back off to 500 ms, which is longer than some phases of a trial.
POLL_INTERVAL_MS = 20
WAIT_TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
# Also records the true duration of each exposure in window.exposures.
ROUNDED_CLOCK_SCRIPT = """
const round = (time) => Math.floor(time / STEP) * STEP;
const [now, request] = [performance.now.bind(performance), requestAnimationFrame];
const { get } = Object.getOwnPropertyDescriptor(Event.prototype, "timeStamp");
let frameTime, onset = null;
performance.now = () => round(now());
window.requestAnimationFrame = (callback) => request((time) => callback(round(frameTime = time)));
Object.defineProperty(Event.prototype, "timeStamp", { get() { return round(get.call(this)); } });
window.exposures = [];
const canvas = CanvasRenderingContext2D.prototype, { drawImage, clearRect } = canvas;
canvas.drawImage = function (...values) { onset = frameTime; drawImage.apply(this, values); };
canvas.clearRect = function (...values) {
  if (onset !== null) exposures.push(frameTime - onset);
  onset = null;
  clearRect.apply(this, values);
};
"""


def build_rounded_clock_script(step_ms):
    return "{" + ROUNDED_CLOCK_SCRIPT.replace("STEP", str(step_ms)) + "}"


def get_stored_answers():
    from study.models import Trial

    trials = Trial.objects.exclude(stored_at=None).order_by("participant", "position")
    return [trial.chosen_side or trial.interruption for trial in trials]


def wait_for_screen(page, screen):
    is_visible = "id => document.getElementById(id)?.checkVisibility()"
    page.wait_for_function(is_visible, arg=screen, polling=POLL_INTERVAL_MS)


def wait_for_phase(page, *phases):
    is_in_phase = """phases =>
        phases.includes(document.querySelector("#stage:not([hidden])")?.dataset.phase)"""
    page.wait_for_function(is_in_phase, arg=list(phases), polling=POLL_INTERVAL_MS)


def confirm_screen(page, screen):
    wait_for_screen(page, screen)
    page.keyboard.press("Enter")


def start_study(page, url):
    page.goto(url)
    confirm_screen(page, "consent")
    confirm_screen(page, "instructions")


def choose_side(page, side="left", phase="choice"):
    wait_for_phase(page, phase)
    # Answers are accepted from the frame after the phase begins.
    page.evaluate(WAIT_TWO_FRAMES)
    page.keyboard.press(ARROW_KEYS[side])


def answer_test_drive(page, side="left", phase="choice"):
    """Return whether the feedback called the answer correct."""
    choose_side(page, side, phase)
    wait_for_phase(page, "correct", "wrong")
    is_correct = page.is_visible(".prompt .correct")
    assert (page.get_attribute(".answer.real", "value") == side) == is_correct
    page.keyboard.press("Enter")
    return is_correct


def take_screenshot(page):
    return np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))


def capture_shown_images(page):
    """Crop the two images from a screenshot in device pixels."""
    screen = take_screenshot(page)
    ratio = page.evaluate("devicePixelRatio")
    boxes = [button.bounding_box() for button in page.locator(".answer").all()]
    edges = [[round(box[name] * ratio) for name in ("x", "y", "width", "height")] for box in boxes]
    return [screen[y : y + height, x : x + width] for x, y, width, height in edges]


def set_hidden(page, hidden):
    """Dispatch `visibilitychange`, because Playwright never hides a tab."""
    page.evaluate(
        """hidden => {
            Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def sign_in(page, origin, user, password):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{origin}/admin/")
    page.fill("#id_username", user)
    page.fill("#id_password", password)
    page.keyboard.press("Enter")
    page.wait_for_selector("nav.global")


def create_study(page, title, **options):
    page.click("text=New study")
    page.locator("#id_title").press_sequentially(title)
    for name, value in options.items():
        if isinstance(value, bool):
            page.set_checked(f"#id_{name}", value)
        else:
            page.fill(f"#id_{name}", str(value))
    page.click("[name=_save]")


def add_setting(page, family, **parameters):
    page.get_by_label(f"New {family} setting").click()
    for name, value in parameters.items():
        page.fill(f"#id_{name}", str(value))
    page.click("button:text('Save')")


def generate_and_open_study(page):
    """Return the study's URL."""
    page.click("button:text('Generate')")
    page.click("button:text('Open the study')", timeout=400_000)
    return page.inner_text("#link")
