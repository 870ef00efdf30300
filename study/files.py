"""Durable file writes: atomic, and synchronised to disk before they return."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from attacks.files import open_atomic

PRIVATE_MODE = 0o600


@contextmanager
def open_durable(
    path: Path, overwrite: bool = True, mode: int = PRIVATE_MODE
) -> Iterator[IO[bytes]]:
    """Yield the file of `open_atomic`, then fsync it and its directory entry."""
    with open_atomic(path, overwrite, mode) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_durable_file(
    path: Path, content: bytes, overwrite: bool = True, mode: int = PRIVATE_MODE
) -> None:
    with open_durable(path, overwrite, mode) as file:
        file.write(content)
