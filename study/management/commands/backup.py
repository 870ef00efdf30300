import zipfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings

from study.backups import MANIFEST_NAME, SECRET_KEY_NAME
from study.backups.backup import write_backup
from study.errors import StudyError
from study.management import base
from study.outputs import check_overwrite


class Command(base.Command):
    database = "read"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="A ZIP archive.")
        base.add_overwrite_argument(parser)

    def handle(self, *_: Any, file: Path, overwrite: bool, **__: Any) -> None:
        if file.exists() and not _is_backup_of_installation(file):
            if not file.is_file() or file.resolve().is_relative_to(settings.HOME):
                raise StudyError(f"{file} is a directory or part of the data. Name a new file.")
            if not overwrite:
                check_overwrite([file], "backup")
        with base.open_progress_bar() as progress:
            counts, errors = write_backup(file, progress)
        self.stdout.write(
            f"{file} holds {counts['study_study']} study(s), {counts['study_pair']} pair(s) and "
            f"{counts['study_participant']} participant(s). "
            "It has ids and secrets: keep it private."
        )
        if errors:
            raise StudyError(f"The backup lacks {len(errors)} image(s). {errors[0]}")


def _is_backup_of_installation(path: Path) -> bool:
    """Return whether `path` is a backup of this installation, which its secret key identifies."""
    try:
        with zipfile.ZipFile(path) as archive:
            has_same_key = archive.read(SECRET_KEY_NAME).decode() == settings.SECRET_KEY
            return has_same_key and MANIFEST_NAME in archive.namelist()
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        return False
