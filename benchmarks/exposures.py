"""Exposure times beside jsPsych's image plugin, and the waits between trials on a slow link.

Install the peer first: npm install --prefix .venv jspsych @jspsych/plugin-image-keyboard-response
"""

import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import Browser, Page, ViewportSize, sync_playwright

from attacks.images import encode_png
from benchmarks.common import print_rows, set_up_temporary_database
from tests.browser import pages
from tests.installation import Installation
from tests.photos import make_photo

EXPOSURE_COUNT = 50
EXPOSURE_MS = 5000
FRAME_MS = 1000 / 60
EXPOSURES_PER_DISPLAY = 20
# Width, height and device pixel ratio.
LAPTOP_WINDOWS = [(1366, 580, 1), (1280, 585, 1.5), (1093, 479, 1.25)]
NODE_MODULES = Path(sys.prefix, "node_modules")

# Records in `spans` the first frame with and without each stimulus, and then presses a key.
PROBE_SCRIPT = """
let drawn = false, onset = null;
for (const [name, value] of [["drawImage", true], ["clearRect", false]]) {
  const original = CanvasRenderingContext2D.prototype[name];
  CanvasRenderingContext2D.prototype[name] = function (...values) {
    drawn = value;
    return original.apply(this, values);
  };
}
window.spans = [];
const requestFrame = requestAnimationFrame;
requestFrame(function probe(now) {
  requestFrame(probe);
  const canvas = document.querySelector("#stage canvas, #jspsych-image-keyboard-response-stimulus");
  const visible = drawn && canvas !== null && canvas.style.visibility !== "hidden";
  if (visible) onset ??= now;
  if (!visible && onset !== null) {
    spans.push([onset, now]);
    onset = null;
    for (const type of ["keydown", "keyup"]) {
      const event = () => new KeyboardEvent(type, {key: "ArrowLeft", bubbles: true});
      setTimeout(() => document.body.dispatchEvent(event()), 100);
    }
  }
});"""
PEER_SCRIPT = """([count, duration]) => {
  const trial = {type: jsPsychImageKeyboardResponse, stimulus: "/pair.png", stimulus_width: 896,
                 stimulus_duration: duration, post_trial_gap: 500};
  const image = Object.assign(new Image(), {src: "/pair.png"});
  image.decode().then(() => initJsPsych().run(Array.from({length: count}, () => ({...trial}))));
}"""


def open_page(
    browser: Browser,
    window: tuple[int, int, float] = (1280, 800, 1),
    commands: Mapping[str, dict[str, Any]] | None = None,
) -> Page:
    width, height, ratio = window
    viewport = ViewportSize(width=width, height=height)
    page = browser.new_page(viewport=viewport, device_scale_factor=ratio, bypass_csp=True)
    page.add_init_script(PROBE_SCRIPT)
    session = page.context.new_cdp_session(page)
    for command, parameters in (commands or {}).items():
        session.send(command, parameters)
    return page


def start_peer(page: Page, origin: str) -> None:
    pair = encode_png(np.hstack([make_photo(0).pixels] * 2))
    page.route(
        "**/pair.png",
        lambda route: route.fulfill(body=pair, headers={"Cache-Control": "max-age=999"}),
    )
    page.route(
        "**/peer", lambda route: route.fulfill(body="<body></body>", content_type="text/html")
    )
    page.goto(f"{origin}/peer")
    for package in ("jspsych", "@jspsych/plugin-image-keyboard-response"):
        page.add_script_tag(path=NODE_MODULES / package / "dist/index.browser.js")
    page.evaluate(PEER_SCRIPT, [EXPOSURE_COUNT, EXPOSURE_MS])


def collect_spans(page: Page, count: int) -> np.ndarray:
    page.wait_for_function(f"spans.length >= {count}", polling=1000, timeout=count * 10_000)
    spans = np.array(page.evaluate("spans")[:count])
    page.close()
    return spans


def measure_exposures(browser: Browser, origin: str) -> Iterator[dict[str, Any]]:
    """Run both tools concurrently. Throttle one at a time, because throttling occupies a core."""
    results = {}
    for slowdowns in ({"whichreal": 1, "jsPsych": 4}, {"whichreal": 4, "jsPsych": 1}):
        tabs = {
            tool: open_page(browser, commands={"Emulation.setCPUThrottlingRate": {"rate": rate}})
            for tool, rate in slowdowns.items()
        }
        pages.start_study(tabs["whichreal"], f"{origin}/s/pilot/")
        start_peer(tabs["jsPsych"], origin)
        for tool, page in tabs.items():
            results[tool, slowdowns[tool]] = measure_duration_errors(page, EXPOSURE_COUNT)
    for (tool, slowdown), metrics in sorted(results.items()):
        yield {"tool": tool, "CPU slowdown": slowdown, **metrics}


def measure_duration_errors(page: Page, exposure_count: int) -> dict[str, Any]:
    errors = np.diff(collect_spans(page, exposure_count)).ravel() - EXPOSURE_MS
    return {
        "exposures": len(errors),
        # Frame times are rounded to a tenth of a millisecond.
        "within one frame": int((np.abs(errors) <= FRAME_MS + 0.2).sum()),
        "on the very frame": int((np.abs(errors) < FRAME_MS / 2).sum()),
        "largest error, ms": float(np.abs(errors).max()),
    }


def measure_other_displays(browser: Browser, origin: str) -> Iterator[dict[str, Any]]:
    """Run on three laptops' windows, and with a clock that is rounded as in privacy modes."""
    tabs = {str(window): open_page(browser, window) for window in LAPTOP_WINDOWS}
    tabs["100 ms clock"] = open_page(browser)
    tabs["100 ms clock"].add_init_script(pages.build_rounded_clock_script(100))
    for page in tabs.values():
        pages.start_study(page, f"{origin}/s/pilot/")
    for name, page in tabs.items():
        yield {"display": name, **measure_duration_errors(page, EXPOSURES_PER_DISPLAY)}


def measure_gaps(browser: Browser, origin: str) -> Iterator[dict[str, Any]]:
    slow_network: dict[str, Any] = {
        "offline": False,
        "latency": 150,
        "downloadThroughput": 1.6e6 / 8,
        "uploadThroughput": 0.75e6 / 8,
    }
    throttling = {"Network.enable": {}, "Network.emulateNetworkConditions": slow_network}
    for name, commands in (("loopback", {}), ("1.6 Mbit/s, 150 ms", throttling)):
        page = open_page(browser, commands=commands)
        pages.start_study(page, f"{origin}/s/pilot/")
        spans = collect_spans(page, 10)
        gaps = spans[1:, 0] - spans[:-1, 1]
        yield {
            "link": name,
            "median gap between exposures, ms": float(np.median(gaps)),
            "longest": float(gaps.max()),
        }


if __name__ == "__main__":
    set_up_temporary_database()
    from django.conf import settings

    from tests.factories import make_study

    make_study(photo_count=EXPOSURE_COUNT, test_drives=0, ratings_per_pair=100)
    with (
        Installation(settings.HOME, data_directory=settings.HOME) as installation,
        sync_playwright() as playwright,
    ):
        server = installation.start_server("--no-worker")
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print_rows(measure_exposures(chromium, server.url))
        print_rows(measure_other_displays(chromium, server.url))
        print_rows(measure_gaps(chromium, server.url))
