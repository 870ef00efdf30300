"""A small disk that a test may fill. Without root it is an ordinary directory."""

import errno
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def mount_small_disk():
    with tempfile.TemporaryDirectory(prefix="whichreal-disk-") as name:
        command = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", name]
        is_mounted = (
            os.geteuid() == 0 and subprocess.run(command, capture_output=True).returncode == 0
        )
        # PostgreSQL runs as another user.
        Path(name).chmod(0o755)
        try:
            yield Path(name)
        finally:
            if is_mounted:
                subprocess.run(["umount", "--lazy", name], check=True)


@contextmanager
def fill_disk(disk):
    if not disk.is_mount():
        pytest.skip("Mounting a small disk needs root")
    filler_path = disk / "filler"
    with filler_path.open("wb", 0) as filler_file, pytest.raises(OSError, match=f"{errno.ENOSPC}"):
        filler_file.writelines([bytes(4096)] * 2**14)
    try:
        yield
    finally:
        filler_path.unlink()


@contextmanager
def mount_read_only(directory):
    """Yield a read-only view of `directory`, which root cannot write to either."""
    with tempfile.TemporaryDirectory(prefix="whichreal-view-") as name:
        command = ["mount", "--bind", "-o", "ro", directory, name]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("A read-only mount needs root")
        try:
            yield Path(name)
        finally:
            subprocess.run(["umount", "--lazy", name], check=True)
