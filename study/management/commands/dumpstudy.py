from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings

from study.authoring import study_dumps
from study.management import base
from study.outputs import OutputDirectory


class Command(base.Command):
    database = "read"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        parser.add_argument(
            "--out",
            type=Path,
            metavar="DIR",
            help="Write study.toml with its photos and labels into this directory instead.",
        )
        base.add_overwrite_argument(parser)

    def handle(self, *_: Any, slug: str, out: Path | None, overwrite: bool, **__: Any) -> None:
        study = base.get_study_by_slug(slug)
        output = OutputDirectory(out or settings.HOME / "exports" / slug, "dumpstudy", overwrite)
        study_file = study_dumps.dump_study(study, output, absolute_paths=out is None)
        self.stdout.write(str(out / study_dumps.STUDY_FILE_NAME) if out else study_file)
