from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from attacks.images import Photo
from attacks.results import Progress
from study.errors import StudyError
from study.inputs.labels import read_labels
from study.inputs.photos import build_photo_names, list_source_files, read_photos
from study.management import base

if TYPE_CHECKING:
    import torch


class PhotosCommand(base.Command):
    """Runs models on photos, with no database."""

    database = "none"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("photos", type=Path, help="A folder, a ZIP archive or one photo.")
        base.add_device_argument(parser)

    def read_photos(
        self, path: Path, errors: list[str], progress: Progress, labels_path: Path | None = None
    ) -> list[Photo]:
        """Return the readable photos in `path`, and append to `errors` for each other file."""
        warnings: list[str] = []
        sources = list_source_files(path, warnings)
        names = build_photo_names(source.path for source in sources)
        classes_by_name = {}
        if labels_path:
            with labels_path.open("rb") as file:
                labels = read_labels(file, labels_path.name, names)
            classes_by_name = labels.by_photo
            warnings += labels.warnings
        for warning in warnings:
            self.write_warning(warning)
        photos = []
        for photo in read_photos(sources, names, errors):
            label, target = classes_by_name.get(photo.name, (photo.label, None))
            photos.append(replace(photo, label=label, target=target))
            progress("Reading photos", len(photos) / len(sources))
        if not photos:
            raise StudyError("\n".join(errors))
        return photos

    def prepare_device(self, name: str | None) -> "torch.device":
        """Select the device and tune malloc for it. This imports torch, so validate input first."""
        from attacks.engine import devices

        device = devices.choose_device(name)
        devices.configure_malloc(device)
        return device
