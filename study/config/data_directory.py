"""The data directory: database, images, caches and secrets. Importing this creates nothing."""

import os
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path

from study.files import write_durable_file

DATA_DIRECTORY = Path(os.environ.get("WHICHREAL_HOME") or "whichreal-data").expanduser().resolve()


def create_data_directory() -> None:
    DATA_DIRECTORY.mkdir(mode=0o700, parents=True, exist_ok=True)


@cache
def get_or_create_secret(name: str, byte_count: int = 48) -> str:
    """Return the secret in the file `name`. If two processes race to create it, the first wins."""
    path = DATA_DIRECTORY / name
    if not path.exists():
        create_data_directory()
        with suppress(FileExistsError):
            write_durable_file(path, secrets.token_urlsafe(byte_count).encode(), overwrite=False)
    return path.read_text().strip()
