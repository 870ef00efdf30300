from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from study.management import base
from study.outputs import OutputDirectory
from study.reports.formats import text
from study.reports.study_report import load_report


class Command(base.Command):
    database = "read"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        parser.add_argument("--out", type=Path, required=True, metavar="DIR")
        parser.add_argument(
            "--simulated", action="store_true", help="Report on the last rehearsal instead."
        )
        parser.add_argument(
            "--bundle", action="store_true", help="Also write bundle.zip, to publish."
        )
        base.add_overwrite_argument(parser)

    def handle(self, *_: Any, slug: str, out: Path, simulated: bool, **options: Any) -> None:
        study = base.get_study_by_slug(slug)
        output = OutputDirectory(out, "report", options["overwrite"])
        if options["bundle"]:
            output.check_writable(["bundle.zip"])
        report = load_report(study, simulated)
        with base.open_progress_bar() as progress:
            progress("Writing the report", 0)
            from study.reports import bundle, exports  # Slow to import.

            exports.write_report(report, output, progress)
            if options["bundle"]:
                with output.open_file("bundle.zip") as file:
                    bundle.write_bundle(study, simulated, file, progress)
        if options["bundle"] and study.texts:
            self.write_warning(
                "bundle.zip has the study's own texts. For blind review, check that they name "
                "no researcher or institution."
            )
        for warning in text.format_warnings(report):
            self.write_warning(warning)
        self.stdout.write("\n".join([*text.format_findings(report), str(out / "report.html")]))
