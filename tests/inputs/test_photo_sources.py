import io
from pathlib import PurePosixPath
from unicodedata import normalize

import numpy as np
import pytest
from PIL import Image

from attacks.images import encode_png
from study.errors import StudyError
from study.inputs import photos
from tests.inputs.workbooks import build_zip
from tests.photos import make_photo

PNG = encode_png(make_photo(0).pixels)


def read_archive(tmp_path, entries):
    (tmp_path / "photos.zip").write_bytes(build_zip(entries))
    sources = photos.list_source_files(tmp_path / "photos.zip")
    names = photos.build_photo_names(source.path for source in sources)
    errors = []
    return {photo.name: photo for photo in photos.read_photos(sources, names, errors)}, errors


def test_build_photo_names_returns_shortest_unique_names():
    paths = ["a/cat.jpg", "a/1.jpg", "b/1.jpg", "x.jpg", "X.png", "y.png", "Y.PNG"]
    assert photos.build_photo_names(map(PurePosixPath, paths)) == [
        "cat",
        "a/1",
        "b/1",
        "x.jpg",
        "X.png",
        "y.png",
        "Y.PNG (2)",
    ]


def test_read_photos_skips_metadata_and_reports_invalid_files(tmp_path):
    metadata = {"__MACOSX/._a.png": b"x", "Thumbs.db": b"x", ".hidden/b.png": b"x"}
    by_name, errors = read_archive(
        tmp_path, {"n01443537/a.PNG": PNG, "bad.jpg": b"x", "phone.heic": b"x", **metadata}
    )
    assert {name: photo.label for name, photo in by_name.items()} == {"a": 1}
    assert [error.split()[0] for error in errors] == ["bad.jpg", "phone.heic"]


def test_archive_paths_cannot_escape_root(tmp_path):
    by_name, _ = read_archive(
        tmp_path, {"../../up/a.png": PNG, "/root/a.png": PNG, "..\\back\\a.png": PNG}
    )
    assert sorted(by_name) == ["back/a", "root/a", "up/a"]


def test_size_and_count_limits_apply_before_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(photos, "MAX_FILE_MEGABYTES", 0.01)
    monkeypatch.setattr(
        photos, "_read_archive_entry", lambda *_: pytest.fail("the entry was decompressed")
    )
    assert "a.png is over 0.01 MB" in read_archive(tmp_path, {"a.png": PNG})[1][0]
    monkeypatch.setattr(photos, "MAX_PHOTOS", 1)
    with pytest.raises(StudyError, match="over 1 photos"):
        read_archive(tmp_path, {"a.png": PNG, "b.png": PNG})


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "does not exist"), ("", "holds no JPEG"), ("cut.zip", "not a complete ZIP")],
)
def test_list_source_files_rejects_path_without_photos(tmp_path, name, cause):
    (tmp_path / "cut.zip").write_bytes(b"PK")
    with pytest.raises(StudyError, match=cause):
        photos.list_source_files(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("café", "utf-8"),
        ("cafe\u0301", "utf-8"),
        ("猫", "utf-8"),
        ("Müller", "cp850"),
        ("写真", "cp932"),
    ],
)
def test_zip_names_without_the_utf8_flag_are_decoded(tmp_path, name, encoding):
    encoded = name.encode(encoding)
    placeholder = "Q" * len(encoded)
    content = build_zip({f"photos/{placeholder}.png": b""})
    (tmp_path / "a.zip").write_bytes(content.replace(f"/{placeholder}".encode(), b"/" + encoded))
    paths = [source.path for source in photos.list_source_files(tmp_path / "a.zip")]
    assert photos.build_photo_names(paths) == [normalize("NFC", name)]


def test_list_source_files_warns_about_skipped_files_except_metadata(tmp_path):
    for name in ("a.png", "b.gif", "c.psd", ".d.png", "._a.png", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).write_bytes(PNG)
    (tmp_path / "link.png").symlink_to("absent.png")
    warnings = []
    assert len(photos.list_source_files(tmp_path, warnings)) == 1
    assert "link.png, which is a broken link" in warnings[0]
    assert warnings[1].endswith(": .d.png, b.gif, c.psd.")


@pytest.mark.parametrize(
    ("suffix", "image_format"), [("jfif", "JPEG"), ("avif", "AVIF"), ("HEIC", "HEIF")]
)
def test_read_photos_decodes_jfif_avif_and_heic(tmp_path, suffix, image_format):
    buffer = io.BytesIO()
    Image.fromarray(make_photo(0).pixels).save(buffer, image_format, quality=90)
    by_name, errors = read_archive(tmp_path, {f"a.{suffix}": buffer.getvalue()})
    assert not errors
    assert np.abs(by_name["a"].pixels.astype(int) - make_photo(0).pixels).mean() < 4
