"""The `whichreal` command, which `manage.py` also runs."""

import io
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import attacks
from attacks.errors import UserError

COMMAND_SUMMARIES = {
    "demo": "Serve a small ready-made study",
    "serve": "Run the web server, the sweeper and one worker",
    "worker": "Run one Celery worker",
    "attack": "Make pairs from a folder of photos, with no database",
    "planes": "Rank a reference model's planes by how Gaussian they are",
    "train": "Train the decoders and the colouriser that two attacks use",
    "loadstudy": "Create or update a study from a TOML file",
    "dumpstudy": "Print a study as a TOML file",
    "generate": "Queue a study's missing pairs",
    "defend": "Try a study's pairs on defences and other classifiers",
    "openstudy": "Freeze a study's design and let participants in",
    "closestudy": "Stop letting participants in",
    "rehearse": "Run simulated participants through a study",
    "report": "Write a study's report and its data",
    "analyze": "Analyse any table of judgements, with no database",
    "reproduce": "Check a published bundle and work out its numbers again",
    "plan": "Estimate a design's participants, cost and precision",
    "backup": "Write everything stored into one archive",
    "restore": "Bring a backup back",
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Titles may be in any script, and `dumpstudy` prints TOML, which must be UTF-8.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    arguments = sys.argv[1:]
    if arguments in ([], ["-h"], ["--help"], ["help"]):
        print("usage: whichreal COMMAND [--help]\n")
        print("\n".join(f"  {name:<12}{text}" for name, text in COMMAND_SUMMARIES.items()))
        print("\nDjango's commands work too, such as createsuperuser and changepassword.")
    elif arguments == ["--version"]:
        print(attacks.__version__)
    else:
        try:
            _run_django_command(arguments)
        except UserError as error:
            sys.exit(f"CommandError: {error}")


def _run_django_command(arguments: list[str]) -> None:
    from django.conf import settings
    from django.core.management import execute_from_command_line

    from study.config.hosts import claim_database

    os.environ["DJANGO_SETTINGS_MODULE"] = "study.config.settings"
    database = settings.DATABASES["default"]
    with ExitStack() as stack:
        # The commands in COMMAND_SUMMARIES claim the database in `open_database`.
        if arguments[0] not in COMMAND_SUMMARIES and database["ENGINE"].endswith("sqlite3"):
            stack.enter_context(claim_database(Path(database["NAME"])))
        execute_from_command_line(["whichreal", *arguments])


if __name__ == "__main__":
    main()
