import csv
import shutil
from functools import partial

import pytest
from django.core.management import CommandError, call_command

from study.outputs import MANIFEST_NAME
from tests.photos import SMALL_MODEL, write_photos


@pytest.fixture
def run_attack(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_photos(tmp_path / "photos", 2)
    arguments = ["--out", tmp_path / "out", "--model", SMALL_MODEL, "--steps", "3"]
    return partial(call_command, "attack", tmp_path / "photos", *arguments)


def read_pairs(tmp_path):
    with (tmp_path / "out" / "pairs.csv").open() as file:
        return {(row["setting"], row["image"]): row for row in csv.DictReader(file)}


@pytest.mark.slow
def test_attack_writes_images_and_table_with_shared_targets(run_attack, tmp_path):
    (tmp_path / "photos" / "more").mkdir()
    shutil.copy(tmp_path / "photos" / "photo001.png", tmp_path / "photos" / "more" / "photo000.png")
    (tmp_path / "labels.csv").write_text("image,label,target\nphoto001,espresso,7\n")
    run_attack("--setting", "bim4", "--setting", "BIM1", "--labels", tmp_path / "labels.csv")
    rows = read_pairs(tmp_path)
    assert {image for _, image in rows} == {"photo000", "more/photo000", "photo001"}
    for (setting, image), row in rows.items():
        assert (tmp_path / "out" / setting / f"{image}.png").exists()
        assert (tmp_path / "out" / "real" / f"{image}.png").exists()
        assert row["target"] == rows["BIM4", image]["target"]
    row = rows["BIM1", "photo001"]
    assert (row["label"], row["target"], row["linf"]) == ("967", "7", "2")


@pytest.mark.slow
def test_second_run_keeps_existing_pairs(run_attack, tmp_path):
    run_attack("--setting", "BIM4")
    first_rows = read_pairs(tmp_path)
    with pytest.raises(CommandError, match="other parameters"):
        run_attack("--setting", "BIM4", "--untargeted")
    run_attack("--setting", "BIM4", "--setting", "BIM2")
    assert len(read_pairs(tmp_path)) == 4
    assert first_rows.items() <= read_pairs(tmp_path).items()


@pytest.mark.slow
def test_attack_reports_corrupt_photo_and_continues(run_attack, tmp_path):
    (tmp_path / "photos" / "truncated.png").write_bytes(b"\x89PNG")
    with pytest.raises(CommandError, match=r"truncated\.png is not"):
        run_attack("--setting", "BIM4")
    assert len(read_pairs(tmp_path)) == 2


def test_attack_rejects_parameter_of_no_selected_setting(run_attack):
    with pytest.raises(CommandError, match="--bound applies to none"):
        run_attack("--setting", "BIM4", "--bound", "min-max")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pairs.csv", "BIM4/photo001.png", "BIM4/provenance.json"])
def test_user_file_is_replaced_only_with_overwrite(run_attack, tmp_path, name):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text("my notes")
    with pytest.raises(CommandError, match="--overwrite"):
        run_attack("--setting", "BIM4")
    assert path.read_text() == "my notes"
    run_attack("--setting", "BIM4", "--overwrite")
    assert len(read_pairs(tmp_path)) == 2


@pytest.mark.slow
def test_attack_extends_directory_without_manifest(run_attack, tmp_path):
    run_attack("--setting", "BIM4")
    (tmp_path / "out" / MANIFEST_NAME).unlink()
    write_photos(tmp_path / "photos", 3)
    run_attack("--setting", "BIM4")
    assert len(read_pairs(tmp_path)) == 3


@pytest.mark.slow
def test_attack_warns_of_labels_in_other_class_order(run_attack, tmp_path, capsys):
    (tmp_path / "val.txt").write_text("photo000.png 10\nphoto001.png 20\n")
    run_attack("--setting", "BIM4", "--labels", tmp_path / "val.txt")
    assert "only 0 of 2 labelled photos" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("photos_name", "output_name", "expected"),
    [("photos", "photos/out", "next run would attack it"), ("BIM4", ".", "replace the photos")],
)
def test_attack_rejects_output_that_overlaps_photos(tmp_path, photos_name, output_name, expected):
    write_photos(tmp_path / photos_name, 1)
    arguments = [tmp_path / photos_name, "--setting", "BIM4", "--out", tmp_path / output_name]
    with pytest.raises(CommandError, match=expected):
        call_command("attack", *arguments)
