"""Finding the photos in a directory, a ZIP archive or an upload, and naming them."""

import io
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, TypeVar
from unicodedata import normalize

from attacks.classes import find_classes
from attacks.errors import UserError
from attacks.images import FORMAT_NAMES, SUFFIXES, Photo, read_photo
from study.errors import StudyError
from study.inputs.encodings import FILE_NAME_ENCODINGS, ZIP_NAME_ENCODINGS, detect_encoding

T = TypeVar("T")

MAX_PHOTOS = 10_000
MAX_FILE_MEGABYTES = 200
# The ZIP flag that marks a name as UTF-8. macOS and Info-ZIP write UTF-8 without setting it.
UTF8_NAME_FLAG = 0x800
# Metadata files of an operating system or of whichreal, which are skipped without a warning.
METADATA_PATTERN = re.compile(
    r"__MACOSX|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|\.whichreal-manifest", re.IGNORECASE
)


@dataclass(frozen=True)
class SourceFile:
    path: PurePosixPath
    size: int
    read: Callable[[], bytes]

    def decode(self, decoder: Callable[[IO[bytes], str], T], errors: list[str]) -> T | None:
        """Return the result of `decoder`, or add a message to `errors` and return None."""
        try:
            if self.size <= MAX_FILE_MEGABYTES * 1e6:
                return decoder(io.BytesIO(self.read()), str(self.path))
            errors.append(f"{self.path} is over {MAX_FILE_MEGABYTES} MB. Scale it down first.")
        except UserError as error:
            errors.append(str(error))
        except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            errors.append(f"{self.path} cannot be read ({error}). Replace or remove it.")
        return None


def list_source_files(path: Path, warnings: list[str] | None = None) -> list[SourceFile]:
    """Return the image files at `path`, sorted, and name every other file in `warnings`."""
    warnings = [] if warnings is None else warnings
    if not path.exists():
        raise StudyError(f"{path} does not exist. Give a directory, a ZIP archive or a photo.")
    if path.is_dir():
        return _select_photos(_list_directory(path, warnings), str(path), warnings)
    if path.suffix.lower() == ".zip":
        return list_archive_files(path, str(path), warnings)
    return [_build_file_source(path, path.parent)]


def _list_directory(root: Path, warnings: list[str]) -> Iterator[SourceFile]:
    def raise_error(error: OSError) -> None:
        raise StudyError(f"{error.filename} cannot be listed ({error.strerror}).")

    for directory, directory_names, file_names in os.walk(root, onerror=raise_error):
        for name in directory_names + file_names:
            path = Path(directory, name)
            if path.is_file():
                yield _build_file_source(path, root)
            elif path.is_symlink():
                warnings.append(f"Skipped {path}, which is a broken link or a link to a directory.")


def _build_file_source(path: Path, root: Path) -> SourceFile:
    parts = map(_decode_file_name, path.relative_to(root).parts)
    return SourceFile(PurePosixPath(*parts), path.stat().st_size, path.read_bytes)


def _decode_file_name(name: str) -> str:
    """Decode `name` again: Python maps undecodable bytes to surrogates, which cannot be stored."""
    encoded = os.fsencode(name)
    return encoded.decode(detect_encoding(encoded, FILE_NAME_ENCODINGS) or "utf-8", "replace")


def list_archive_files(file: Path | IO[bytes], name: str, warnings: list[str]) -> list[SourceFile]:
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError):
        raise StudyError(f"{name} is not a complete ZIP archive. Create it again.") from None
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    # zipfile decodes a name without the flag as cp437, which maps every byte.
    encoded_names = {
        entry: entry.orig_filename.encode("cp437")
        for entry in entries
        if not entry.flag_bits & UTF8_NAME_FLAG
    }
    encoding = detect_encoding(b"\n".join(encoded_names.values()), ZIP_NAME_ENCODINGS) or "cp437"
    sources = []
    for entry in entries:
        path = entry.filename
        if entry in encoded_names:
            path = encoded_names[entry].decode(encoding, "replace")
        read = partial(_read_archive_entry, archive, entry)
        sources.append(SourceFile(sanitise_path(path), entry.file_size, read))
    return _select_photos(sources, name, warnings)


def sanitise_path(path: str) -> PurePosixPath:
    """Make `path` relative, without ".." or control characters: exports use it as a file name."""
    parts = re.sub(r"[\x00-\x1f:\ud800-\udfff]", "_", path).replace("\\", "/").split("/")
    return PurePosixPath(*(part for part in parts if part.strip(".")))


def _read_archive_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as file:
        return file.read(entry.file_size)


def is_photo(path: PurePath) -> bool:
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return path.suffix.lower() in SUFFIXES and not is_hidden


def _select_photos(files: Iterable[SourceFile], name: str, warnings: list[str]) -> list[SourceFile]:
    ordered = sorted(files, key=lambda source: source.path)
    warnings += check_paths([source.path for source in ordered], name)
    return [source for source in ordered if is_photo(source.path)]


def check_paths(paths: Sequence[PurePosixPath], location: str) -> list[str]:
    """Check the number of photos among `paths`, and return a warning that names the other files."""
    photo_count = sum(map(is_photo, paths))
    skipped_paths = [
        str(path)
        for path in paths
        if not is_photo(path) and not any(map(METADATA_PATTERN.fullmatch, path.parts))
    ]
    if not photo_count:
        contents = f" It holds {', '.join(skipped_paths[:5])}." if skipped_paths else ""
        raise StudyError(f"{location} holds no {FORMAT_NAMES} photos.{contents}")
    if photo_count > MAX_PHOTOS:
        raise StudyError(f"{location} holds over {MAX_PHOTOS:,} photos. Choose a sample of them.")
    if not skipped_paths:
        return []
    return [
        f"{location}: skipped {len(skipped_paths):,} file(s) that are hidden or not "
        f"{FORMAT_NAMES}: {', '.join(skipped_paths)}."
    ]


def read_photos(
    sources: Iterable[SourceFile], names: Iterable[str], errors: list[str]
) -> Iterator[Photo]:
    """Yield the readable photos, and add a message to `errors` for each other file."""
    for source, name in zip(sources, names, strict=True):
        pixels = source.decode(read_photo, errors)
        if pixels is not None:
            yield Photo(name, pixels, get_directory_class(source))


def get_directory_class(source: SourceFile) -> int | None:
    """Return the class of a parent directory named by WordNet id. Class names are too ambiguous."""
    name = source.path.parent.name
    matches = find_classes(name) if re.fullmatch(r"n\d{8}", name) else []
    return matches[0] if matches else None


def build_photo_names(files: Iterable[PurePosixPath]) -> list[str]:
    """Return each file's stem, or as much of its path as is unique when case is ignored."""
    paths = [PurePosixPath(normalize("NFC", str(file))) for file in files]
    names = [path.stem for path in paths]
    for longer_names in ([path.with_suffix("") for path in paths], paths):
        counts = Counter(name.casefold() for name in names)
        for index, name in enumerate(names):
            if counts[name.casefold()] > 1:
                names[index] = str(longer_names[index])
    counts = Counter()
    for index, name in enumerate(names):
        counts[name.casefold()] += 1
        if counts[name.casefold()] > 1:
            names[index] = f"{name} ({counts[name.casefold()]})"
    return names
