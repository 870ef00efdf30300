from argparse import ArgumentParser
from typing import Any

from study.management import base
from study.reports.planner import PlanForm


class Command(base.Command):
    database = "none"

    def add_arguments(self, parser: ArgumentParser) -> None:
        for name, field in PlanForm.base_fields.items():
            help_text = f"{field.help_text} Default: {field.initial}.".replace("%", "%%")
            flag = f"--{name.replace('_', '-')}"
            parser.add_argument(flag, default=field.initial, metavar="N", help=help_text)

    def handle(self, *_: Any, **options: Any) -> None:
        self.write_table(PlanForm(options).build_table())
