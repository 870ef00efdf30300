from argparse import ArgumentParser
from typing import Any

from attacks.specs.defences import DEFENCES, PAPER_DEFENCE_NAMES, TRANSFER_PREFIX, parse_defence
from study.errors import StudyError
from study.formatting import format_number
from study.generation.evaluations import queue_missing_evaluations
from study.management import base, job_polling
from study.models import Job
from study.reports.defences import summarise_study_defences


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        parser.add_argument(
            "--defence",
            action="append",
            default=[],
            metavar="|".join(DEFENCES),
            help=f"Repeat for more. With no --transfer either: {', '.join(PAPER_DEFENCE_NAMES)}.",
        )
        parser.add_argument(
            "--transfer",
            action="append",
            default=[],
            metavar="MODEL",
            help="Another classifier to try the pairs on; repeat for more.",
        )
        job_polling.add_wait_argument(parser)

    def handle(self, *_: Any, slug: str, wait: bool, **options: Any) -> None:
        study = base.get_study_by_slug(slug)
        names = options["defence"] + [TRANSFER_PREFIX + model for model in options["transfer"]]
        defences = list(map(parse_defence, names or PAPER_DEFENCE_NAMES))
        self.stdout.write(f"Queued {queue_missing_evaluations(study, defences)} evaluations.")
        kind = Job.Kind.EVALUATE
        if not wait:
            job_polling.warn_if_no_worker(self, study, kind)
            return
        with job_polling.ensure_worker(study, kind) as progress:
            errors = job_polling.wait_for_jobs(study, kind, "Trying the defences", progress)
        if errors:
            raise StudyError("\n".join(errors))
        table = [["defence", "setting", "main pairs", "still succeed", "flagged", "false alarms"]]
        for row in summarise_study_defences(study):
            pair_counts = f"{row['pairs']} of {row['expected_pairs']}"
            rates = (row["success"], row["flagged"], row["false_alarms"])
            percentages = [format_number(rate, ".0%") for rate in rates]
            table.append([row["title"], row["setting"], pair_counts, *percentages])
        self.write_table(table)
