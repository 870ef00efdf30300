"""Photos, labels and supplied images, uploaded in the admin."""

import zipfile

import numpy as np
from django.contrib.auth.models import User

from attacks.images import decode_png, encode_png
from study.models import Setting
from tests.admin.forms import build_url
from tests.browser import pages
from tests.factories import make_study
from tests.inputs.workbooks import build_xlsx, build_zip
from tests.photos import write_photos


def choose_file(page, field, name, content):
    page.set_input_files(f"[name={field}]", {"name": name, "mimeType": "", "buffer": content})


def upload_labels(page, name, content):
    choose_file(page, "labels", name, content)
    page.click("text=Read labels")
    return page.inner_text(".messagelist")


def upload_images(page, pixels_by_name):
    entries = {name: encode_png(pixels) for name, pixels in pixels_by_name.items()}
    choose_file(page, "images", "ours.zip", build_zip(entries))
    page.click("button:text-is('Save')")


def test_uploads_report_invalid_files_and_accept_corrected_ones(live_server, page, tmp_path):
    User.objects.create_superuser("admin", password="a long one")
    pages.sign_in(page, live_server.url, "admin", "a long one")
    pages.create_study(page, "Uploads")
    (tmp_path / "notes.psd").write_bytes(b"8BPS")
    files = [*write_photos(tmp_path / "photos", 4), tmp_path / "notes.psd"]
    page.set_input_files("#upload [type=file]", files)
    page.wait_for_selector("text=Added 4 photos")
    assert "notes.psd" in page.inner_text("#upload .warning")

    assert "is damaged" in upload_labels(page, "a.xlsx", build_xlsx({"a": [["image"]]})[:-99])
    errors = upload_labels(page, "a.csv", b"image,label\nphoto000,dragon\nphoto001,1000\n")
    assert [line[:12] for line in errors.lower().splitlines()] == ["a.csv, row 2", "a.csv, row 3"]
    assert "labels of 1 photo" in upload_labels(page, "val.txt", b"photo000.png 281\n")

    page.click("text=Images made elsewhere")
    with page.expect_download() as download:
        page.click("text=download the prepared photos")
    with zipfile.ZipFile(download.value.path()) as archive:
        real = [decode_png(archive.read(f"photos/photo00{index}.png")) for index in range(4)]
    adversarial = {f"photo00{index}_adv.png": real[index] ^ 1 for index in range(3)}
    page.fill("[name=label]", "ours")
    page.select_option("[name=goal]", "untargeted")
    upload_images(page, adversarial | {"photo001_adv.png": np.roll(real[1], 3, axis=1)})
    errors = page.inner_text(".errorlist")
    assert "no image for 1 photo(s): photo003" in errors
    assert "photo001_adv.png: the two images are not aligned" in errors

    page.check("[name=skip_missing]")
    upload_images(page, adversarial)
    assert "photo003" in page.inner_text(".messagelist")
    assert "0 of 3 made" in page.inner_text("#pairs")
    assert Setting.objects.get().skipped_photos == ["photo003"]


def test_dropped_directory_is_uploaded_in_batches(live_server, admin_user, page, tmp_path):
    study = make_study(photo_count=0, opened=False)
    write_photos(tmp_path / "photos", 52)
    # The same file name in two directories, and so possibly in two batches.
    (tmp_path / "photos/nested").mkdir()
    (tmp_path / "photos/photo051.png").rename(tmp_path / "photos/nested/photo000.png")
    pages.sign_in(page, live_server.url, "admin", "password")
    page.goto(live_server.url + build_url(study))
    request_urls = []
    page.on("request", lambda request: request_urls.append(request.url))

    box = page.locator("#upload").bounding_box()
    data = {"items": [], "files": [str(tmp_path / "photos")], "dragOperationsMask": 1}
    event = {"x": box["x"] + 5, "y": box["y"] + 5, "data": data}
    session = page.context.new_cdp_session(page)
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", event | {"type": event_type})

    assert page.inner_text("#upload .success") == "Added 52 photos."
    assert sum(url.endswith("/upload/") for url in request_urls) == 2
    assert study.photos.filter(name__endswith="/photo000").count() == 2
