from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from study.authoring import study_files
from study.inputs.study_file import read_study_file
from study.management import base


class Command(base.Command):
    database = "create"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE.toml")
        parser.add_argument(
            "--discard-pairs",
            nargs="*",
            metavar="LABEL",
            help="First delete the pairs of these settings of the draft, or of all its settings.",
        )

    def handle(self, *_: Any, file: Path, discard_pairs: list[str] | None, **__: Any) -> None:
        with base.open_progress_bar() as progress:
            study, result = study_files.load_study(read_study_file(file), progress, discard_pairs)
        for warning in result.warnings:
            self.write_warning(warning)
        labels = ", ".join(study.settings.values_list("label", flat=True))
        photo_counts = f"{study.photos.count()} photos ({result.added_count} new)"
        self.stdout.write(f"'{study.slug}' has {photo_counts} and the settings {labels}.")
        self.stdout.write(f"Next: whichreal generate {study.slug} --wait")
