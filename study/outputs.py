"""Writing a command's output without destroying any of the user's files.

Each output directory has a manifest with one JSON line for each file written: the command, the
file's name and its SHA-256. A command owns a file while its content matches such a line, so a file
that the user has edited, or that another command wrote, is protected like any other.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from attacks.files import open_atomic
from study.errors import StudyError

MANIFEST_NAME = ".whichreal-manifest"
MAX_LISTED_PATHS = 5


class OutputDirectory:
    """The files of `command` under `path`, addressed by their relative POSIX names.

    With `overwrite`, files that the command does not own are replaced too. The files in
    `input_paths` are never replaced or deleted. Nothing is created before the first write.
    """

    def __init__(
        self, path: Path, command: str, overwrite: bool = False, input_paths: Iterable[Path] = ()
    ) -> None:
        if path.exists() and not path.is_dir():
            raise StudyError(f"{path} is a file. --out must be a directory.")
        self.path = path
        self.command = command
        self.overwrite = overwrite
        self.input_paths = [input_path for input_path in input_paths if input_path.exists()]
        manifest_path = path / MANIFEST_NAME
        manifest = manifest_path.read_bytes() if manifest_path.exists() else b""
        self._entries = set(manifest.splitlines())

    def check_writable(self, names: Iterable[str]) -> None:
        """Raise StudyError unless all of `names` may be written. Call it before any long work."""
        existing_names = [name for name in names if os.path.lexists(self.path / name)]
        for name in existing_names:
            if self._is_input(name):
                raise StudyError(
                    f"The output would replace the input {self.path / name}. Choose another --out."
                )
        if not self.overwrite:
            check_overwrite(
                [self.path / name for name in existing_names if not self.is_owned_file(name)],
                self.command,
            )

    @contextmanager
    def open_file(self, name: str) -> Iterator[IO[bytes]]:
        """Yield a binary file that atomically becomes `name`. Parent directories are created."""
        self.check_writable([name])
        with open_atomic(self.path / name) as file:
            yield file
            file.seek(0)
            # Recorded before the rename, so that a killed command owns whichever version is left.
            self._append_entry(self._build_entry(name, file))

    def write_file(self, name: str, content: bytes) -> None:
        with self.open_file(name) as file:
            file.write(content)

    def delete_files(self, names: Iterable[str]) -> None:
        """Delete those of `names` that the command owns, and keep the others."""
        for name in names:
            if self.is_owned_file(name) and not self._is_input(name):
                (self.path / name).unlink()

    def adopt_file(self, name: str) -> None:
        """Take ownership of a file that the caller has recognised, by content, as its output."""
        with (self.path / name).open("rb") as file:
            self._append_entry(self._build_entry(name, file))

    def is_owned_file(self, name: str) -> bool:
        if not (self.path / name).is_file():
            return False
        with (self.path / name).open("rb") as file:
            return self._build_entry(name, file) in self._entries

    def _is_input(self, name: str) -> bool:
        path = self.path / name
        return path.exists() and any(map(path.samefile, self.input_paths))

    def _build_entry(self, name: str, file: IO[bytes]) -> bytes:
        digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        return json.dumps([self.command, name, digest]).encode()

    def _append_entry(self, entry: bytes) -> None:
        if entry not in self._entries:
            with (self.path / MANIFEST_NAME).open("ab") as manifest:
                # The line break comes first, in case a full disk truncated the previous line.
                manifest.write(b"\n" + entry)
            self._entries.add(entry)


def check_overwrite(paths: Sequence[Path], command: str) -> None:
    """Raise StudyError if `paths`, the existing files that `command` does not own, is not empty."""
    if not paths:
        return
    path_list = ", ".join(map(str, paths[:MAX_LISTED_PATHS]))
    if len(paths) > MAX_LISTED_PATHS:
        path_list += f" and {len(paths) - MAX_LISTED_PATHS} more"
    raise StudyError(
        f"This would replace {path_list}, which 'whichreal {command}' did not write or which "
        "changed since. Choose another output path, or add --overwrite."
    )
