"""Converting between photo names and file paths."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection
from itertools import combinations_with_replacement
from unicodedata import normalize

from attacks.images import SUFFIXES

# File systems allow 255 bytes, which must also hold a suffix and a temporary file's affixes.
MAX_STEM_BYTES = 240


def build_png_name(photo_name: str) -> str:
    """Return the relative path under which a photo is exported. PhotoFinder maps it back."""
    return f"{_shorten_name(photo_name)}.png"


def _shorten_name(name: str) -> str:
    """Truncate each component of `name` to MAX_STEM_BYTES, keeping it unique with a hash."""
    parts = []
    for part in name.split("/"):
        encoded = part.encode()
        if len(encoded) > MAX_STEM_BYTES:
            digest = hashlib.sha256(encoded).hexdigest()[:8]
            prefix = encoded[: MAX_STEM_BYTES - len(digest) - 1].decode(errors="ignore")
            part = f"{prefix}~{digest}"
        parts.append(part)
    return "/".join(parts)


def _build_key(name: str) -> str:
    return _shorten_name(name).casefold()


def _normalise_path(path: str) -> str:
    return normalize("NFC", path).replace("\\", "/")


def _remove_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


class PhotoFinder:
    """Matches a path such as `cats\\Tom.JPG` to the photo named `tom` or `cats/tom`.

    Both methods return None if no photo fits, and raise ValueError if several do.
    """

    def __init__(self, photo_names: Collection[str]) -> None:
        self.by_name = {}
        self.by_stem = defaultdict(list)
        for photo_name in photo_names:
            path = _normalise_path(photo_name)
            self.by_name[_build_key(path)] = photo_name
            self.by_stem[_build_key(_remove_suffix(path.rpartition("/")[2]))].append(photo_name)

    def find_photo(self, path: str) -> str | None:
        parts = _normalise_path(path).split("/")
        for start in range(len(parts)):
            tail = "/".join(parts[start:])
            for key in map(_build_key, (tail, _remove_suffix(tail))):
                if key in self.by_name:
                    return self.by_name[key]
        if len(parts) > 1:
            return None
        return _get_only_match(path, self.by_stem.get(_build_key(_remove_suffix(parts[0])), []))

    def find_photo_in_stem(self, path: str) -> str | None:
        """Match a file whose stem adds words to a photo's name, as `cat_adv.png` does to `cat`."""
        directory, slash, file_name = _normalise_path(path).rpartition("/")
        stem = _remove_suffix(file_name)
        words = list(re.finditer(r"[^\W_]+", stem))
        spans = {}
        for first, last in combinations_with_replacement(words, 2):
            # A name may begin or end with punctuation, as `_DSC1` and `cat (2)` do.
            for start in {max(0, first.start() - 1), first.start()}:
                for end in {last.end(), min(len(stem), last.end() + 1)}:
                    if photo_name := self.find_photo(f"{directory}{slash}{stem[start:end]}"):
                        spans[start, end] = photo_name
        # `cat_2_adv` is for `cat_2`, even if there are photos named `cat` and `2`.
        matches = {
            photo_name
            for (start, end), photo_name in spans.items()
            if sum(left <= start and end <= right for left, right in spans) == 1
        }
        return _get_only_match(path, sorted(matches))


def _get_only_match(path: str, photo_names: list[str]) -> str | None:
    if len(photo_names) > 1:
        raise ValueError(f"{path} could be {' or '.join(photo_names[:3])}. Use the full name")
    return photo_names[0] if photo_names else None
