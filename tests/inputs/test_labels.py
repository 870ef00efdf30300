import io

import pytest

from study.errors import StudyError
from study.inputs.labels import read_labels
from tests.inputs.workbooks import build_xlsx

PHOTO_NAMES = ["cat", "dogs/001", "fish/001", "v1.2"]


def parse_labels(text):
    return read_labels(io.BytesIO(text.encode()), "labels.csv", PHOTO_NAMES)


@pytest.mark.parametrize(
    "label",
    ["281", "281.0", "2.810000e+02", "n02123045", "Tabby", "tabby_cat", '"tabby, tabby cat"'],
)
def test_read_labels_accepts_index_wordnet_id_or_name(label):
    assert parse_labels(f"image,label\ncat,{label}\n").by_photo == {"cat": (281, None)}


def test_read_labels_matches_stem_file_name_or_path():
    labels = parse_labels(
        "File,Label,Target\nC:\\photos\\CAT.JPG,1,2\nall/dogs/001.png,3,\nv1.2,4,5\nabsent,x,y\n"
    )
    assert labels.by_photo == {"cat": (1, 2), "dogs/001": (3, None), "v1.2": (4, 5)}
    assert "no label for 1 of the photos, such as fish/001" in labels.warnings[0]


def test_read_labels_converts_one_based_nips_format_and_warns():
    labels = parse_labels("ImageId,URL,TrueLabel,TargetClass\ncat,x,1,1000\n")
    assert labels.by_photo == {"cat": (0, 999)}
    assert "count from 1" in labels.warnings[0]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("cat,1000,", "row 2: there is no class 1000"),
        ("cat,1.000,", "not an ImageNet class"),
        ("cat,crane,", "several ImageNet classes"),
        ("cat,dragon,", "not an ImageNet class"),
        ("cat,5,5", "the target is the true class"),
        ("cat,5,\ncat,6,", "row 3: cat has other classes"),
        ("001,5,", "could be dogs/001 or fish/001"),
        ("mouse,5,", "No row of labels.csv names"),
    ],
)
def test_read_labels_rejects_invalid_row(rows, cause):
    with pytest.raises(StudyError, match=cause):
        parse_labels(f"image,label,target\n{rows}\n")


@pytest.mark.parametrize(
    "text",
    [
        "cat.png 281\ndogs/001.JPEG 207\n",
        "cat.png,281\ndogs/001.JPEG,207\n",
        "ImageId,PredictionString\ncat,n02123045 1 2 30 40 n02123045 5 6 7 8 \n"
        "dogs/001,n02099601 1 2 30 40 \n",
    ],
)
def test_read_labels_accepts_headerless_and_kaggle_files(text):
    labels = parse_labels(text)
    assert labels.by_photo == {"cat": (281, None), "dogs/001": (207, None)}
    assert not labels.has_targets


@pytest.mark.parametrize("text", ["image,target\ncat,5\n", "cat.png 5 7\n"])
def test_read_labels_rejects_missing_label_column(text):
    with pytest.raises(StudyError, match="no column headed"):
        parse_labels(text)


@pytest.mark.parametrize("heading", ["targeted_label", "target_id", "Target Index"])
def test_read_labels_accepts_common_target_headings(heading):
    assert parse_labels(f"filename,label,{heading}\ncat,5,7\n").by_photo == {"cat": (5, 7)}


@pytest.mark.parametrize("heading", ["traget", "tgt", "attack_target", "adv_label"])
def test_read_labels_rejects_misspelt_target_heading(heading):
    with pytest.raises(StudyError, match=f"the column '{heading}', which is not read"):
        parse_labels(f"image,label,{heading}\ncat,5,7\n")


def test_read_labels_warns_about_unread_columns_without_targets():
    assert "'goal' are not read" in parse_labels("image,label,goal\ncat,5,7\n").warnings[0]


def test_read_labels_reads_na_as_missing_class():
    assert parse_labels("image,label,target\ncat,5,NA\n").by_photo == {"cat": (5, None)}


def test_read_labels_reports_all_invalid_rows():
    with pytest.raises(StudyError, match=r"(?s)row 2: .*1000.*row 4: .*dragon"):
        parse_labels("image,label\ncat,1000\nv1.2,3\ndogs/001,dragon\n")


def test_read_labels_reads_every_sheet():
    header = ["image", "label"]
    content = build_xlsx({"cats": [header, ["cat", 281]], "dogs": [header, ["dogs/001", 207]]})
    assert len(read_labels(io.BytesIO(content), "labels.xlsx", PHOTO_NAMES).by_photo) == 2
