import json
from argparse import ArgumentParser
from typing import Any

from study.errors import StudyError
from study.management import base
from study.simulation import http_client, in_process


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        parser.add_argument(
            "--participants", type=base.build_range_parser(1, 100_000), required=True, metavar="N"
        )
        parser.add_argument("--url", help="Drive this running server over HTTP, as browsers would.")
        parser.add_argument(
            "--at-once",
            type=base.build_range_parser(1, 500),
            default=20,
            metavar="N",
            help="With --url: how many take part at a time. Default: 20.",
        )
        parser.add_argument("--json", action="store_true")

    def handle(
        self, *_: Any, slug: str, participants: int, url: str | None, **options: Any
    ) -> None:
        study = base.get_study_by_slug(slug)
        with base.open_progress_bar() as progress:
            if url:
                metrics = http_client.simulate_participants(
                    study, participants, url, options["at_once"], progress
                )
            else:
                stored_count = in_process.simulate_participants(study, participants, progress)
                metrics = {"stored": stored_count}
        metrics = {"simulated": True, "participants": participants, **metrics}
        if options["json"]:
            self.stdout.write(json.dumps(metrics))
        else:
            self.stdout.write("\n".join(f"{name}: {value}" for name, value in metrics.items()))
            self.stdout.write(f"Their report: whichreal report {slug} --simulated --out DIR")
        if metrics.get("errors"):
            raise StudyError(
                f"{metrics['errors']} simulated participant(s) failed: {metrics['first_error']}."
            )
