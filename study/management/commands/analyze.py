import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from study.analysis.options import RULES, Options
from study.errors import StudyError
from study.formatting import format_percent
from study.inputs.judgements import CHOICE_COLUMN, MAIN_COLUMNS, ReadOptions, read_judgements
from study.management import base
from study.option_ranges import OPTION_RANGES
from study.outputs import OutputDirectory
from study.reports.codebook import SettingRow
from study.reports.formats import text
from study.reports.report import Report


class Command(base.Command):
    database = "none"

    def add_arguments(self, parser: ArgumentParser) -> None:
        threshold = OPTION_RANGES["outlier_threshold"]
        margin = OPTION_RANGES["equivalence_margin"]
        parser.add_argument("table", type=Path, metavar="TRIALS.csv", help="CSV or a spreadsheet.")
        parser.add_argument("--outliers", type=str.lower, choices=RULES, default=Options.rule)
        parser.add_argument(
            "--threshold",
            type=base.build_range_parser(threshold.minimum, threshold.maximum),
            default=Options.threshold,
            help="In standard deviations. Default: %(default)g.",
        )
        parser.add_argument(
            "--margin",
            type=base.build_range_parser(margin.minimum, margin.maximum),
            default=Options.margin,
            help="Points either side of 50%% that count as indistinguishable. "
            "Default: %(default)s.",
        )
        parser.add_argument(
            "--baseline", default="", metavar="SETTING", help="Compare with this setting only."
        )
        parser.add_argument("--json", action="store_true")
        parser.add_argument("--out", type=Path, metavar="DIR", help="Write the full report.")
        base.add_overwrite_argument(parser)
        for column in MAIN_COLUMNS:
            flag = "choice" if column == CHOICE_COLUMN else column
            parser.add_argument(f"--{flag}-column", dest=column, metavar="HEADING")
        parser.add_argument(
            "--invert",
            action="store_true",
            help="1 in the choice column means that the real image was picked. "
            "A column headed 'correct' is read so without this.",
        )
        parser.add_argument(
            "--one-setting",
            default="",
            metavar="NAME",
            help="Name the only setting of a table that has no setting column.",
        )
        parser.add_argument(
            "--sheet",
            action="append",
            metavar="NAME",
            help="Read this sheet of the workbook; repeat for more.",
        )
        parser.add_argument(
            "--skip-repeated",
            action="store_true",
            help="Keep only a rater's first judgement of a pair.",
        )
        parser.add_argument(
            "--skip-incomplete",
            action="store_true",
            help="Skip rows with an empty rater, setting, image or choice.",
        )

    def handle(self, *_: Any, table: Path, out: Path | None, **flags: Any) -> None:
        read_options = ReadOptions(
            headings={column: flags[column] for column in MAIN_COLUMNS if flags[column]},
            sheet_names=flags["sheet"] or (),
            setting=flags["one_setting"],
            invert=flags["invert"],
            skip_repeated=flags["skip_repeated"],
            skip_incomplete=flags["skip_incomplete"],
        )
        judgements = read_judgements(table, read_options)
        baseline = flags["baseline"]
        labels = judgements.table.setting_names
        if baseline and baseline not in labels:
            raise StudyError(
                f"The baseline '{baseline}' is not a setting of {table.name}. "
                f"Use one of {', '.join(labels[:50])}."
            )
        options = Options(flags["outliers"], flags["threshold"], flags["margin"], baseline)
        report = Report(table.name, judgements, options)
        if out:
            from study.reports import exports  # matplotlib is slow to import.

            output = OutputDirectory(out, "analyze", flags["overwrite"], input_paths=[table])
            with base.open_progress_bar() as progress:
                exports.write_report(report, output, progress)
        if flags["json"]:
            for warning in judgements.warnings:
                self.write_warning(warning)
            self.stdout.write(json.dumps(report.to_json(), indent=1))
        else:
            self._write_summary(report)

    def _write_summary(self, report: Report) -> None:
        header = ["Setting", "Preference", "95% interval", "Unfiltered", "Raters", "Judgements"]
        if report.analysis.has_success:
            header.append("Successful attacks only")
        self.write_table([header, *map(_format_setting, report.settings.values())])
        lines = [""]
        for reason, count in report.skipped_counts.items():
            lines.append(f"Skipped {count:,} row(s): {reason}.")
        removed_count = len(report.analysis.removed_raters)
        lines.append(f"The {report.options.rule} rule removed {removed_count} rater(s).")
        lines += text.format_findings(report) + text.format_warnings(report)
        self.stdout.write("\n".join(lines))


def _format_setting(row: SettingRow) -> list[object]:
    interval = text.format_interval(row["low"], row["high"])
    cells: list[object] = [row["setting"], format_percent(row["rate"]), interval]
    cells += [format_percent(row["unfiltered"]["rate"]), row["raters"], row["judgements"]]
    if "successful" in row:
        cells.append(format_percent(row["successful"]["rate"]))
    return cells
