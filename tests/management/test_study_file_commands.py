import io
import os

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from PIL import Image

from attacks.images import encode_png
from study.authoring import attack_settings, photos
from study.errors import StudyError
from study.models import Pair, Photo, Study
from study.storage import image_store
from tests.factories import make_study
from tests.inputs.workbooks import build_zip
from tests.photos import make_photo, write_photos

STUDY = 'slug = "pilot"\nphotos = "photos"\n'
LABELS = 'labels = "labels.csv"\n'
BIM = '[[settings]]\nname = "BIM1"\n'
SUPPLIED = '[[settings]]\nname = "ours"\nimages = "adv"\n'

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def image_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(
        image_store, "_get_store", lambda: image_store.FileSystemStore(tmp_path / "store")
    )
    return tmp_path / "store"


@pytest.fixture
def run_loadstudy(tmp_path):
    write_photos(tmp_path / "photos", 3)

    def write_and_load(text, *options):
        (tmp_path / "study.toml").write_text(text)
        call_command("loadstudy", tmp_path / "study.toml", *options)

    return write_and_load


def count_images(directory):
    return len(list(directory.rglob("*.png")))


def write_supplied_images(directory):
    for path in write_photos(directory, 3):
        Image.fromarray(np.asarray(Image.open(path)) ^ 1).save(path)


def test_loadstudy_stores_nothing_on_failure(run_loadstudy, tmp_path, image_directory):
    write_supplied_images(tmp_path / "adv")
    (tmp_path / "photos/photo001.png").write_bytes(encode_png(make_photo(3).pixels))
    with pytest.raises(CommandError, match=r"(?s)photo001\.png.*Nothing was loaded"):
        run_loadstudy(STUDY + SUPPLIED)
    assert (Study.objects.count(), count_images(image_directory)) == (0, 0)
    write_photos(tmp_path / "photos", 3)
    run_loadstudy(STUDY + SUPPLIED)
    assert (Photo.objects.count(), count_images(image_directory)) == (3, 6)


def test_loadstudy_reports_all_invalid_photos_and_keeps_draft(run_loadstudy, tmp_path):
    run_loadstudy(STUDY + BIM)
    write_photos(tmp_path / "photos", 4)
    for name in ("a.jpg", "z.png"):
        (tmp_path / "photos" / name).write_bytes(b"\xff\xd8\xff")
    with pytest.raises(CommandError, match=r"(?s)a\.jpg.*z\.png"):
        run_loadstudy(STUDY + 'title = "New"\n' + BIM)
    assert (Study.objects.get().title, Photo.objects.count()) == ("pilot", 3)


def test_loadstudy_discards_pairs_only_on_request_and_success(run_loadstudy):
    make_study(photo_count=3, setting_count=2, opened=False)
    text = STUDY + BIM + 'steps = 7\n[[settings]]\nname = "BIM2"\n'
    with pytest.raises(CommandError, match="--discard-pairs"):
        run_loadstudy(text)
    with pytest.raises(CommandError, match="no setting 'BIM9'"):
        run_loadstudy(text, "--discard-pairs", "BIM9")
    with pytest.raises(CommandError, match="'BIM1' already has pairs"):
        run_loadstudy(text, "--discard-pairs", "BIM2")
    assert Pair.objects.count() == 6
    run_loadstudy(text, "--discard-pairs", "BIM1")
    assert set(Pair.objects.values_list("setting__label", flat=True)) == {"BIM2"}
    run_loadstudy(text, "--discard-pairs")
    assert not Pair.objects.exists()


def test_loadstudy_keeps_targets_without_target_column(run_loadstudy, tmp_path):
    for text, classes in (
        ("image,label,target\nphoto000,5,6\n", (5, 6)),
        ("image,label\nphoto000,7\n", (7, 6)),
        ("image,label,target\nphoto000,7,\n", (7, None)),
    ):
        (tmp_path / "labels.csv").write_text(text)
        run_loadstudy(STUDY + LABELS + BIM)
        assert Photo.objects.values_list("label", "target").get(name="photo000") == classes


def test_import_labels_rejects_removing_targets_of_supplied_images(run_loadstudy, tmp_path):
    write_supplied_images(tmp_path / "adv")
    rows = "".join(f"photo00{index},5,6\n" for index in range(3))
    (tmp_path / "labels.csv").write_text(f"image,label,target\n{rows}")
    run_loadstudy(STUDY + LABELS + SUPPLIED)
    file = io.BytesIO(b"image,label,target\nphoto001,5,\n")
    with pytest.raises(StudyError, match=r"'ours' is targeted.*photo001"):
        photos.import_labels(Study.objects.get(), file, "labels.csv")
    assert not Photo.objects.filter(target=None).exists()


def test_deleting_photo_or_setting_deletes_its_images(run_loadstudy, tmp_path, image_directory):
    write_supplied_images(tmp_path / "adv")
    run_loadstudy(STUDY + SUPPLIED)
    study = Study.objects.get()
    photos.delete_photos(study, [study.photos.first().pk])
    assert count_images(image_directory) == 4
    attack_settings.delete_settings(study, study.settings.all())
    assert count_images(image_directory) == 2


def test_loadstudy_decodes_non_utf8_file_name(run_loadstudy, tmp_path):
    (tmp_path / "photos/photo000.png").rename(tmp_path / "photos" / os.fsdecode(b"caf\xe9.png"))
    run_loadstudy(STUDY + BIM)
    assert Photo.objects.filter(name="café").exists()


def test_dumpstudy_round_trips_overlong_names(run_loadstudy, tmp_path):
    names = ["猫" * 90 + suffix for suffix in "ab"]
    entries = {
        f"{name}.png": encode_png(make_photo(index).pixels) for index, name in enumerate(names)
    }
    (tmp_path / "photos.zip").write_bytes(build_zip(entries))
    (tmp_path / "labels.csv").write_text(f"image,label\n{names[0]},5\n{names[1]},6\n", "utf-8")
    run_loadstudy(STUDY.replace('"photos"', '"photos.zip"') + LABELS + BIM)
    expected = set(Photo.objects.values_list("image", "label"))
    call_command("dumpstudy", "pilot", "--out", tmp_path / "out")
    Study.objects.all().delete()
    call_command("loadstudy", tmp_path / "out/study.toml")
    assert set(Photo.objects.values_list("image", "label")) == expected


@pytest.mark.parametrize(
    "line",
    ["a = " + "[" * 2000 + "]" * 2000, "title" + ".a" * 200_000 + " = 1"],
    ids=["array", "key"],
)
def test_loadstudy_rejects_deeply_nested_toml(run_loadstudy, line):
    with pytest.raises(CommandError, match="too deeply"):
        run_loadstudy(f"{STUDY}{line}\n{BIM}")


def test_dumpstudy_replaces_only_files_that_it_wrote(run_loadstudy, tmp_path):
    run_loadstudy(STUDY + BIM)
    with pytest.raises(CommandError, match=r"study\.toml.*--overwrite"):
        call_command("dumpstudy", "pilot", "--out", tmp_path)
    assert (tmp_path / "study.toml").read_text() == STUDY + BIM

    call_command("dumpstudy", "pilot", "--out", tmp_path / "out")
    photos.delete_photos(Study.objects.get(), [Photo.objects.get(name="photo001").pk])
    call_command("dumpstudy", "pilot", "--out", tmp_path / "out")
    assert count_images(tmp_path / "out") == 2

    write_photos(tmp_path / "out/photos", 2)
    with pytest.raises(CommandError, match=r"photo001\.png"):
        call_command("dumpstudy", "pilot", "--out", tmp_path / "out")
    call_command("dumpstudy", "pilot", "--out", tmp_path / "out", "--overwrite")
    assert (tmp_path / "out/photos/photo001.png").exists()
