"""Atomic file writes: readers see the old file or the new one, never a part of either."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

# The umask applies, as it does for `open`.
DEFAULT_MODE = 0o666


@contextmanager
def open_atomic(
    path: Path, overwrite: bool = True, mode: int = DEFAULT_MODE
) -> Iterator[IO[bytes]]:
    """Yield a temporary file that becomes `path` if the block succeeds.

    Without `overwrite`, raise `FileExistsError` if `path` exists by then.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".whichreal-{secrets.token_hex(8)}.partial")
    try:
        with open(temporary_path, "x+b", opener=partial(os.open, mode=mode)) as file:
            yield file
        if overwrite:
            temporary_path.replace(path)
        else:
            path.hardlink_to(temporary_path)
    except OSError as error:
        if error.filename == str(temporary_path):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            temporary_path.unlink()
