import os
from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.conf import settings

from study.management import base
from study.server import runner


def add_port_argument(parser: ArgumentParser) -> None:
    port_type = base.build_range_parser(0, 65535)
    parser.add_argument("--port", type=port_type, default=8000, help="Default: 8000.")


class Command(base.Command):
    database = "create"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="Default: this machine only.")
        add_port_argument(parser)
        parser.add_argument("--no-worker", action="store_true", help="Start no local worker.")
        parser.add_argument(
            "--processes",
            type=base.build_range_parser(1, 64),
            default=min(os.cpu_count() or 1, 4),
            metavar="N",
            help="Web processes. Default: one for each core, up to 4.",
        )

    def handle(self, *_: Any, host: str, port: int, no_worker: bool, **options: Any) -> None:
        if host in runner.ALL_INTERFACES and not settings.PUBLIC_URL:
            self.write_warning(
                "Other machines are refused until WHICHREAL_URL holds this server's address."
            )
        with runner.open_server(host, port, not no_worker, options["processes"]) as (origin, run):
            lines = [f"Admin:     {origin}/admin/"]
            if runner.create_first_user():
                lines += ["User:      admin", f"Password:  {runner.get_first_password()}"]
            run(partial(self.write_line, "\n".join([*lines, f"Data:      {settings.HOME}"])))
