import sys
from pathlib import Path

import pytest

from study.models import Participant, Trial
from study.trials import colour_check, identities
from tests.browser import pages

AXE_PATH = Path(sys.prefix, "node_modules/axe-core/axe.min.js")


@pytest.mark.skipif(
    not AXE_PATH.exists(), reason="axe-core is missing: npm install --prefix .venv axe-core"
)
def test_screens_have_no_serious_axe_violations(make_study_url, page):
    url = make_study_url(
        photo_count=5,
        test_drives=1,
        colour_check=True,
        break_every=1,
        exposure_ms=30_000,
        early_answers=True,
    )
    identity = identities.hash_recruiter_id("ann", {"id": "ann"})
    page.add_init_script(path=AXE_PATH)
    violations = {}

    def audit_screen(screen):
        wait = pages.wait_for_phase if screen in ("exposure", "correct") else pages.wait_for_screen
        wait(page, screen)
        violations[screen] = [
            (violation["id"], violation["nodes"][0]["html"])
            for violation in page.evaluate("axe.run()")["violations"]
            if violation["impact"] in ("serious", "critical")
        ]

    def click_left():
        pages.wait_for_phase(page, "exposure")
        page.evaluate(pages.WAIT_TWO_FRAMES)
        page.click(".answer[value=left]")

    page.set_viewport_size({"width": 500, "height": 800})
    page.goto(f"{url}?id=ann")
    audit_screen("small_screen")
    page.set_viewport_size({"width": 1280, "height": 800})
    audit_screen("consent")
    page.keyboard.press("Enter")
    audit_screen("colour_check")
    page.keyboard.type(colour_check.get_expected_digits(identity) + "\n")
    audit_screen("instructions")
    page.keyboard.press("Enter")
    audit_screen("exposure")
    Trial.objects.update(adversarial_side="right")
    click_left()
    audit_screen("correct")
    page.keyboard.press("Enter")
    audit_screen("main_trials")
    page.keyboard.press("Enter")
    click_left()
    audit_screen("pause")
    page.keyboard.press("Enter")
    pages.wait_for_phase(page, "exposure")
    pages.set_hidden(page, True)
    audit_screen("interrupted")
    page.reload()
    audit_screen("resumed")
    page.click("#withdraw-button")
    audit_screen("withdraw")
    page.click("text=Go back")
    page.wait_for_selector("#resumed:focus")
    page.keyboard.press("Enter")
    click_left()
    pages.confirm_screen(page, "pause")
    click_left()
    audit_screen("exit")
    assert violations == {screen: [] for screen in violations}
    assert Participant.objects.get().state == "finished"
