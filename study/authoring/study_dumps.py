"""Writing a study as a study file with its images and labels."""

from hashlib import sha256
from pathlib import Path
from typing import Any

import tomli_w

from study.authoring import study_files
from study.inputs.names import build_png_name
from study.inputs.photos import is_photo
from study.inputs.tables import encode_csv
from study.models import Study
from study.outputs import OutputDirectory
from study.storage import image_store

STUDY_FILE_NAME = "study.toml"
LABEL_FILE_NAME = "labels.csv"


def dump_study(study: Study, output: OutputDirectory, absolute_paths: bool = False) -> str:
    """Write `study` into `output` and return its study file's text, or raise before any change."""
    root = output.path if absolute_paths else Path()
    configuration = study_files.get_configuration(study)
    paths: dict[str, str] = {}
    digests_by_file_name = {}
    existing_paths: list[Path] = []

    def add_directory(entry: dict[str, Any], key: str, name: str, digests: dict[str, str]) -> None:
        entry[key] = str(root / name)
        existing_paths.extend(sorted((output.path / name).rglob("*")))
        for photo_name, digest in digests.items():
            digests_by_file_name[f"{name}/{build_png_name(photo_name)}"] = digest

    add_directory(paths, "photos", "photos", dict(study.photos.values_list("name", "image")))
    if calibration := dict(study.calibration_photos.values_list("image", "image")):
        add_directory(paths, "calibration", "calibration", calibration)
    for index, setting in enumerate(study.settings.all()):
        for key, digests in (("images", setting.supplied), ("real_images", setting.supplied_real)):
            if digests:
                add_directory(configuration["settings"][index], key, f"{key}-{index}", digests)

    texts = {}
    rows = list(study.photos.order_by("name").values_list("name", "label", "target"))
    if any(row[1:] != (None, None) for row in rows):
        texts[LABEL_FILE_NAME] = encode_csv(["image", "label", "target"], rows)
        paths["labels"] = str(root / LABEL_FILE_NAME)
    study_file = tomli_w.dumps({"slug": study.slug} | paths | configuration, multiline_strings=True)
    texts[STUDY_FILE_NAME] = study_file.encode()
    digests_by_file_name |= {name: sha256(text).hexdigest() for name, text in texts.items()}

    # Any other image in these directories would become part of the study when it is loaded.
    image_paths = filter(is_photo, (path.relative_to(output.path) for path in existing_paths))
    stale_names = [name for name in map(str, image_paths) if name not in digests_by_file_name]
    changed_digests = {
        name: digest
        for name, digest in digests_by_file_name.items()
        if not _has_digest(output.path / name, digest)
    }
    output.check_writable([*changed_digests, *stale_names])
    output.delete_files(stale_names)
    for name, digest in changed_digests.items():
        output.write_file(name, texts.get(name) or image_store.read_png(digest))
    return study_file


def _has_digest(path: Path, digest: str) -> bool:
    return path.is_file() and sha256(path.read_bytes()).hexdigest() == digest
