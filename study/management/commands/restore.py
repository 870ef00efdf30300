from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from study.backups.restore import restore_backup
from study.management import base
from study.models import Study


class Command(base.Command):
    database = "create"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="What 'backup' wrote.")
        parser.add_argument(
            "--overwrite",
            action="store_true",
            help="Replace every study and user that is here. Stop the servers and workers first.",
        )

    def handle(self, *_: Any, file: Path, overwrite: bool, **__: Any) -> None:
        with base.open_progress_bar() as progress:
            warnings = restore_backup(file, overwrite, progress)
        slugs = ", ".join(Study.objects.order_by("slug").values_list("slug", flat=True))
        self.stdout.write(f"Restored. The studies are: {slugs or 'none'}.")
        for warning in warnings:
            self.write_warning(warning)
