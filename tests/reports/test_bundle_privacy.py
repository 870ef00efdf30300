import io
import json
import zipfile

import pytest

from attacks.metrics import compute_metrics
from study.data_collection import lifecycle
from study.models import Pair
from study.reports import bundle
from study.reports.local_paths import remove_directories
from study.storage.image_store import read_pixels
from tests.factories import enrol_participant, make_study, submit_answers


@pytest.mark.slow
def test_bundle_omits_left_out_images_and_local_paths(db, tmp_path):
    study = make_study(photo_count=5, opened=False)
    checkpoint = "/home/Jane Roe/models/robust.pt"
    setting = study.settings.get()
    setting.options["checkpoint"] = checkpoint
    setting.save()
    for pair in Pair.objects.all():
        metrics = compute_metrics(read_pixels(pair.real_image), read_pixels(pair.image))
        for name, value in metrics.items():
            setattr(pair, name, value)
        pair.provenance = {"parameters": setting.options}
        pair.left_out = pair.photo.name == "photo001"
        pair.save()
    lifecycle.open_study(study)
    submit_answers(enrol_participant(study))
    with (tmp_path / "bundle.zip").open("wb") as file:
        bundle.write_bundle(study, False, file)

    archive = zipfile.ZipFile(tmp_path / "bundle.zip")
    assert {name for name in archive.namelist() if name.startswith("stimuli/")} == {
        f"stimuli/{digest}.png"
        for pair in Pair.objects.filter(left_out=False)
        for digest in (pair.image, pair.real_image)
    }
    workbook = zipfile.ZipFile(io.BytesIO(archive.read("report.xlsx")))
    contents = [*map(archive.read, archive.namelist()), *map(workbook.read, workbook.namelist())]
    assert not any(b"Jane" in content for content in contents)
    assert json.loads(archive.read("study.json"))["settings"][0]["checkpoint"] == "robust.pt"
    result = bundle.reproduce_report(tmp_path / "bundle.zip")
    assert (result.report.pairs_left_out, result.differences) == (1, [])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"reference_checkpoint": "jane/robust.pt"}, {"reference_checkpoint": "robust.pt"}),
        ({"masks": ["~jane/data/mask.npy", "../jane/a"]}, {"masks": ["mask.npy", "a"]}),
        ("Loaded from /Users/jane/w.pt", "Loaded from w.pt"),
        ("local-dir:/home/jane/net", "local-dir:net"),
        ("C:\\Users\\jane\\w.pt", "w.pt"),
    ],
)
def test_remove_directories_shortens_paths_in_any_value(value, expected):
    assert remove_directories(value) == expected


@pytest.mark.parametrize(
    "text", ["hf-hub:timm/resnet50", "https://a.example/b", "4 / 255", "4 /255"]
)
def test_remove_directories_keeps_other_text(text):
    assert remove_directories(text) == text
