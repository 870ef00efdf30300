from argparse import ArgumentParser
from typing import Any

from study.data_collection import lifecycle
from study.management import base


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")

    def handle(self, *_: Any, slug: str, **__: Any) -> None:
        lifecycle.close_study(base.get_study_by_slug(slug))
        self.stdout.write(f"'{slug}' is closed. Those who have begun can still finish.")
