from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.management import base
from study.outputs import OutputDirectory


class Command(base.Command):
    database = "none"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "path", type=Path, metavar="BUNDLE", help="The archive, or its unpacked directory."
        )
        parser.add_argument("--out", type=Path, metavar="DIR", help="Write the report again.")
        base.add_overwrite_argument(parser)

    def handle(self, *_: Any, path: Path, out: Path | None, overwrite: bool, **__: Any) -> None:
        if out and out.resolve() == path.resolve():
            raise StudyError(f"--out {out} would overwrite the bundle. Choose another directory.")
        output = OutputDirectory(out, "reproduce", overwrite, [path]) if out else None
        with base.open_progress_bar() as progress:
            from study.reports import bundle, exports, old_method  # Slow to import.

            result = bundle.reproduce_report(path, progress)
            if output:
                exports.write_report(result.report, output, progress)
        if differences := result.differences:
            raise StudyError(
                "\n".join([f"{len(differences)} number(s) differ, among them:", *differences[:10]])
            )
        self.stdout.write("Every number of the report follows from the bundle's data and stimuli.")
        if changes := result.method_changes:
            self.stdout.write(f"{old_method.CHANGES} That changes {len(changes)} value(s):")
            self.stdout.write("\n".join(changes))
