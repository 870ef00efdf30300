"""The image store. A PNG is named by its SHA-256, so it never changes."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from django.conf import settings

from attacks.files import DEFAULT_MODE
from attacks.images import Pixels, decode_png, encode_png
from attacks.results import Progress, ignore_progress
from study.errors import StudyError
from study.files import write_durable_file
from study.storage.batches import split_into_batches

if TYPE_CHECKING:
    from study.storage.s3 import S3Store

Item = TypeVar("Item")
Output = TypeVar("Output")

# Each thread waits for the disk or for S3, whose client keeps ten connections.
THREAD_COUNT = 8
MAX_IMAGES_IN_MEMORY = 128

# The sets that `record_saved_digests` is filling, by their `id`.
_recorders: dict[int, set[str]] = {}


class MissingImageError(StudyError):
    """The store has no file for a digest, or one that does not match it."""


class FileSystemStore:
    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, name: str, content: bytes) -> None:
        """Write the file unless it has this content already, so a damaged one is repaired."""
        path = self.path / name
        if not path.exists() or path.read_bytes() != content:
            # Other users may serve a shared disk; the data directory's own mode keeps it private.
            write_durable_file(path, content, mode=DEFAULT_MODE)

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)


@cache
def _get_store() -> "FileSystemStore | S3Store":
    if not settings.STORAGE_URL:
        return FileSystemStore(Path(settings.MEDIA_ROOT))
    if not find_spec("boto3"):
        raise StudyError("STORAGE_URL needs boto3. Install it with: pip install boto3")
    from study.storage.s3 import S3Store

    return S3Store(settings.STORAGE_URL)


def get_store_location() -> str:
    return str(settings.STORAGE_URL or settings.MEDIA_ROOT)


def _get_file_name(digest: str) -> str:
    return f"{digest[:2]}/{digest}.png"


@contextmanager
def record_saved_digests(digests: set[str]) -> Iterator[None]:
    """Add to `digests` whatever any thread of this process saves during the block."""
    _recorders[id(digests)] = digests
    try:
        yield
    finally:
        del _recorders[id(digests)]


def save_png(png: bytes) -> str:
    """Store `png` and return its digest. Call it inside `image_cleanup.protect_images`."""
    digest = hashlib.sha256(png).hexdigest()
    for digests in list(_recorders.values()):
        digests.add(digest)
    _get_store().write(_get_file_name(digest), png)
    return digest


def save_pixels(pixels: Pixels) -> str:
    return save_png(encode_png(pixels))


def delete_image(digest: str) -> None:
    _get_store().delete(_get_file_name(digest))


def read_png(digest: str) -> bytes:
    try:
        return _get_store().read(_get_file_name(digest))
    except FileNotFoundError:
        raise MissingImageError(
            f"The image {get_store_location()}/{_get_file_name(digest)} is missing. "
            "Every web server and worker needs the same images directory or STORAGE_URL."
        ) from None


def read_pixels(digest: str) -> Pixels:
    return decode_png(read_png(digest))


def read_verified_png(digest: str) -> bytes:
    png = read_png(digest)
    if hashlib.sha256(png).hexdigest() != digest:
        raise MissingImageError(
            f"The image {_get_file_name(digest)} is damaged. Take it from an earlier backup."
        )
    return png


def map_images(
    function: Callable[[Item], Output],
    items: Collection[Item],
    stage: str = "",
    progress: Progress = ignore_progress,
) -> Iterator[tuple[Item, Output]]:
    """Yield each item with its output, in order. `function` uses the store, on several threads."""
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for index, batch in enumerate(split_into_batches(items, MAX_IMAGES_IN_MEMORY)):
            progress(stage, index * MAX_IMAGES_IN_MEMORY / len(items))
            yield from zip(batch, pool.map(function, batch), strict=True)
