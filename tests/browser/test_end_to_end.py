"""From photos to a report, through a real server, worker and browser."""

import csv
import io
import json
import zipfile

import openpyxl
from PIL import Image

from attacks.images import encode_png
from tests.browser import pages
from tests.photos import SMALL_MODEL, make_photo, write_photos

OTHER_SIDE = {"left": "right", "right": "left"}
CREATE_USERS = """
from django.contrib.auth.models import User
for name in ("first", "second"):
    User.objects.create_user(name, "", "a long one", is_staff=True)
"""


def find_real_side(page, photo_pixels):
    """Return the side of the screen that shows an uploaded photo, pixel for pixel."""
    pages.wait_for_phase(page, "exposure")
    left, right = (
        image[::2, ::2].tobytes() in photo_pixels for image in pages.capture_shown_images(page)
    )
    assert left != right
    return "left" if left else "right"


def test_exported_rates_match_submitted_answers(installation, make_page):
    server = installation.start_server()
    admin = make_page()
    files = write_photos(installation.directory / "photos", 5)
    pages.sign_in(admin, server.url, "admin", server.password)
    # With early answers, a slow screenshot cannot miss the exposure.
    pages.create_study(admin, "End to end", test_drives=2, exposure_ms=30_000, early_answers=True)
    admin.set_input_files("#upload [type=file]", files)
    admin.wait_for_selector("text=Added 5 photos")
    pages.add_setting(admin, "BIM", steps=5, model=SMALL_MODEL)
    pages.add_setting(admin, "D2B", steps=5, model=SMALL_MODEL, planes="conv1_2")
    url = pages.generate_and_open_study(admin)

    photo_pixels = {make_photo(index).pixels.tobytes() for index in range(5)}
    expected = {}
    for name, scores in (("ann", [1, 0, 0]), ("bob", [1, 0, 1])):
        page = make_page()
        pages.start_study(page, f"{url}?id={name}")
        for is_correct in (True, False):
            real_side = find_real_side(page, photo_pixels)
            side = real_side if is_correct else OTHER_SIDE[real_side]
            assert pages.answer_test_drive(page, side, "exposure") == is_correct
        pages.confirm_screen(page, "main_trials")
        for trial_number, score in enumerate(scores, start=1):
            page.wait_for_selector(f"#count:text-is('{trial_number} / 3')")
            real_side = find_real_side(page, photo_pixels)
            pages.choose_side(page, OTHER_SIDE[real_side] if score else real_side, "exposure")
        pages.wait_for_screen(page, "exit")
        ((setting, code),) = installation.fetch_rows(
            "SELECT label, code FROM study_participant JOIN study_setting s ON s.id = "
            f"setting_id WHERE recruiter_id = '{name}'"
        )
        assert page.inner_text("#code") == code
        expected[setting] = sum(scores) / 3

    admin.reload()
    with admin.expect_download() as download:
        admin.click("text=preferences.csv")
    with download.value.path().open() as file:
        assert {row["setting"]: float(row["rate"]) for row in csv.DictReader(file)} == expected
    assert set(expected) == {"BIM4", "D2B30"}

    ((provenance,),) = installation.fetch_rows(
        "SELECT provenance FROM study_pair ORDER BY id DESC LIMIT 1"
    )
    expected_keys = {
        "parameters",
        "seed",
        "classifier",
        "code_version",
        "device",
        "real_sha256",
        "adversarial_sha256",
        "solver",
    }
    assert expected_keys <= set(json.loads(provenance))


def write_mixed_archive(path):
    def encode_photo(index, mode, image_format):
        buffer = io.BytesIO()
        image = Image.fromarray(make_photo(index).pixels).resize((300, 260))
        image.convert(mode).save(buffer, image_format)
        return buffer.getvalue()

    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("trip/cat.JPG", encode_photo(0, "CMYK", "JPEG"))
        archive.writestr("trip/day 2/cup.webp", encode_photo(1, "RGBA", "WEBP"))
        archive.writestr("trip/Zoë.tiff", encode_photo(2, "L", "TIFF"))
        archive.writestr("trip/torn.png", encode_png(make_photo(3).pixels)[:5000])
        archive.writestr("trip/Thumbs.db", b"x")
        archive.writestr("__MACOSX/trip/._cat.JPG", b"x")
    return path


def test_study_from_zip_and_workbook_opens_and_survives_server_restart(installation, make_page):
    server = installation.start_server()
    page = make_page()
    installation.run_command("shell", "-c", CREATE_USERS)
    workbook = openpyxl.Workbook()
    for row in (["My labels"], [], ["File", "Label"], ["cat.JPG", "tabby"], ["cup", 967]):
        workbook.active.append(row)
    workbook.save(installation.directory / "labels.xlsx")

    pages.sign_in(page, server.url, "first", "a long one")
    pages.create_study(page, "Trip", test_drives=1, exposure_ms=200)
    page.set_input_files(
        "#upload [type=file]", write_mixed_archive(installation.directory / "trip.zip")
    )
    page.wait_for_selector("text=Added 3 photos")
    assert "trip/torn.png is damaged" in page.inner_text("#upload .error")
    page.set_input_files("[name=labels]", installation.directory / "labels.xlsx")
    page.click("text=Read labels")
    assert "3 photos, 2 with a label" in page.inner_text("#photo-count")
    pages.add_setting(page, "BIM", steps=2, model=SMALL_MODEL)
    assert pages.generate_and_open_study(page) == f"{server.url}/s/trip/"
    assert installation.fetch_rows("SELECT name, label FROM study_photo ORDER BY name") == [
        ("Zoë", None),
        ("cat", 281),
        ("cup", 967),
    ]

    second = make_page()
    pages.sign_in(second, server.url, "second", "a long one")
    assert second.goto(page.url).status == 404

    # Answers submitted while the server is down arrive once it is back.
    pages.start_study(second, f"{server.url}/s/trip/")
    pages.answer_test_drive(second)
    pages.confirm_screen(second, "main_trials")
    server.kill()
    pages.choose_side(second)
    pages.wait_for_screen(second, "offline")
    installation.start_server("--no-worker", port=server.url.rpartition(":")[2])
    pages.choose_side(second)
    pages.wait_for_screen(second, "exit")
    assert installation.fetch_rows("SELECT chosen_side FROM study_trial") == [("left",)] * 3
