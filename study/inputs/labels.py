"""Reading a label file: each photo's true class and, optionally, its target."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import IO

from attacks.classes import CLASS_COUNT, find_classes
from study.errors import StudyError
from study.inputs.names import PhotoFinder
from study.inputs.tables import MISSING_VALUES, Table, normalise_heading, parse_integer, quote_names

# Kaggle's ImageNet column: a WordNet id and a bounding box for each object.
KAGGLE_HEADING = "prediction string"
COLUMNS = {
    "image": [
        *("image", "image id", "image name", "image path", "file", "file name", "file path"),
        *("photo", "path", "name", "id"),
    ],
    "label": [
        *("label", "true label", "class", "true class", "label id", "class id", "class index"),
        *("ground truth", "wnid", "synset", KAGGLE_HEADING),
    ],
    "target": [
        *("target", "target class", "target label", "targeted label", "targeted class"),
        *("target id", "target index", "target idx"),
    ],
}
TARGET_HEADING_PATTERN = re.compile(r"target|tgt|^adv.*(label|class)")
# The label file of the NIPS 2017 adversarial competition, which most papers use, counts from 1.
NIPS_HEADINGS = {"image": "imageid", "label": "truelabel"}

LabelAndTarget = tuple[int | None, int | None]


@dataclass(frozen=True)
class Labels:
    file_name: str
    by_photo: dict[str, LabelAndTarget]
    # Without a target column every target is None, which must not erase a stored one.
    has_targets: bool
    warnings: list[str]


def read_labels(file: IO[bytes], file_name: str, photo_names: Collection[str]) -> Labels:
    """Read 0-based labels and targets for `photo_names`, ignoring the rows of other photos."""
    table = Table(file, file_name, COLUMNS, ["image", "label"], is_data_row=_has_class_last)
    if "target" not in table.headings and table.unread_headings:
        _check_unread_headings(table)
    headings = {column: normalise_heading(heading) for column, heading in table.headings.items()}
    first_index = int(NIPS_HEADINGS.items() <= headings.items())
    if first_index:
        table.warnings.append(
            f"{file_name} is in the NIPS 2017 format, so its classes count from 1."
        )
    is_kaggle = headings["label"] == normalise_heading(KAGGLE_HEADING)

    finder = PhotoFinder(photo_names)
    by_photo: dict[str, LabelAndTarget] = {}
    for row_id, (image, label_cell, target_cell) in table:
        try:
            photo = finder.find_photo(image)
            if photo is None:
                continue
            if is_kaggle:
                label_cell = _parse_kaggle_class(label_cell)
            label = _parse_class(label_cell, first_index)
            target = _parse_class(target_cell, first_index)
            if label is not None and label == target:
                raise ValueError("the target is the true class. Choose another target")
            if by_photo.setdefault(photo, (label, target)) != (label, target):
                raise ValueError(f"{image} has other classes in an earlier row. Delete one row")
        except ValueError as error:
            table.add_error(row_id, str(error))
    if not by_photo:
        raise StudyError(f"No row of {file_name} names one of the photos. Use their file names.")

    if unlabelled := [photo for photo in photo_names if by_photo.get(photo, (None,))[0] is None]:
        table.warnings.append(
            f"{file_name} has no label for {len(unlabelled)} of the photos, such as "
            f"{unlabelled[0]}. Without one, the classifier's own prediction is used."
        )
    untargeted = [photo for photo, (_, target) in by_photo.items() if target is None]
    if untargeted and "target" in headings:
        table.warnings.append(
            f"{file_name} has no target for {len(untargeted)} of the photos, such as "
            f"{untargeted[0]}. Without one, a targeted attack draws it from the seed."
        )
    return Labels(file_name, by_photo, "target" in headings, table.warnings)


def _has_class_last(cells: list[str]) -> bool:
    return re.fullmatch(r"\d+|n\d{8}", cells[-1]) is not None


def _check_unread_headings(table: Table) -> None:
    """Reject an unread column that probably holds the targets, and warn about any others."""
    spellings = [normalise_heading(heading) for heading in COLUMNS["target"]]
    for heading in table.unread_headings:
        normalised = normalise_heading(heading)
        is_misspelt = get_close_matches(normalised, spellings, cutoff=0.8)
        if is_misspelt or TARGET_HEADING_PATTERN.search(normalised):
            raise StudyError(
                f"{table.name} has the column '{heading}', which is not read. "
                "Rename it to 'target' if it holds the targets, and otherwise delete it."
            )
    table.warnings.append(
        f"{table.name} has no column headed 'target', and its column(s) "
        f"{quote_names(table.unread_headings[:20])} are not read."
    )


def _parse_kaggle_class(cell: str) -> str:
    wordnet_ids = sorted(set(re.findall(r"\bn\d{8}\b", cell)))
    if len(wordnet_ids) > 1:
        raise ValueError(f"it has the classes {' and '.join(wordnet_ids)}. Keep one")
    return wordnet_ids[0] if wordnet_ids else cell


def _parse_class(cell: str, first_index: int) -> int | None:
    if cell.lower() in MISSING_VALUES:
        return None
    number = parse_integer(cell)
    if number is not None:
        last_index = first_index + CLASS_COUNT - 1
        if not first_index <= number <= last_index:
            raise ValueError(
                f"there is no class {cell}. Number the classes from {first_index} to {last_index}"
            )
        return number - first_index
    matches = find_classes(cell)
    if len(matches) == 1:
        return matches[0]
    cause = "names several ImageNet classes" if matches else "is not an ImageNet class"
    raise ValueError(f"'{cell[:100]}' {cause}. Use the class's number or WordNet id")
