"""The commands' base class, with their shared options and progress bar."""

import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from django.core.management import BaseCommand, CommandError
from django.db import OperationalError

from attacks.errors import UserError
from attacks.results import Progress
from study.errors import StudyError
from study.management.database import DatabaseAccess, open_database
from study.management.main import COMMAND_SUMMARIES
from study.models import Study

Number = TypeVar("Number", int, float)


class Command(BaseCommand):
    database: DatabaseAccess = "existing"
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> Any:
        self.help = f"{COMMAND_SUMMARIES[subcommand]}."
        return super().create_parser(prog_name, subcommand, **options)

    def execute(self, *arguments: Any, **options: Any) -> Any:
        try:
            with open_database(self.database):
                return super().execute(*arguments, **options)
        except UserError as error:
            raise CommandError(error) from error
        except OperationalError as error:
            raise CommandError(f"The database cannot be used: {str(error).strip()}") from error
        except OSError as error:
            prefix = f"{error.filename}: " if error.filename else ""
            raise CommandError(f"{prefix}{error.strerror or error}.") from error
        except KeyboardInterrupt:
            sys.exit(130)

    def write_line(self, message: str) -> None:
        """Write `message` and flush stdout, which is buffered when it goes to a file."""
        self.stdout.write(f"{message}\n")
        self.stdout.flush()

    def write_warning(self, message: str) -> None:
        self.stderr.write(message, self.style.WARNING)

    def write_table(self, rows: Sequence[Sequence[object]]) -> None:
        widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
        for header, *values in rows:
            cells = (str(cell).rjust(width) for cell, width in zip(values, widths[1:], strict=True))
            self.stdout.write("  ".join([str(header).ljust(widths[0]), *cells]))


def get_study_by_slug(slug: str) -> Study:
    if study := Study.objects.filter(slug=slug).first():
        return study
    slugs = ", ".join(Study.objects.order_by("slug").values_list("slug", flat=True))
    remedy = f"The studies are {slugs}." if slugs else "Create one in the admin or with loadstudy."
    raise StudyError(f"There is no study '{slug}'. {remedy}")


def add_device_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N. Default: CUDA if there is one.")


def add_overwrite_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="Also replace files that this command did not write, or that changed since.",
    )


def build_range_parser(minimum: Number, maximum: Number) -> Callable[[str], Number]:
    def parse_number(text: str) -> Number:
        value = type(minimum)(text)
        if not minimum <= value <= maximum:
            raise ArgumentTypeError(f"must be from {minimum} to {maximum}, not {text}")
        return value

    return parse_number


@contextmanager
def open_progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws on stderr a bar for each stage, or a line for each 10%."""
    from rich import progress  # Slow to import.
    from rich.console import Console

    console = Console(stderr=True)
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task_id = display.add_task("", visible=False)
    (task,) = display.tasks

    def show_progress(stage: str, progress_fraction: float) -> None:
        is_new_stage = stage != task.description
        is_new_decile = int(10 * progress_fraction) != int(10 * task.completed)
        if is_new_stage:
            display.reset(task_id, total=1, description=stage, visible=True)
        display.update(task_id, completed=progress_fraction)
        if not console.is_terminal and (is_new_stage or is_new_decile):
            print(f"{stage}: {progress_fraction:.0%}", file=sys.stderr, flush=True)

    with display:
        yield show_progress
