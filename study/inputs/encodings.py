"""Decoding text whose encoding is not declared."""

from collections.abc import Sequence

import chardet

UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
EAST_ASIAN_ENCODINGS = ("cp932", "gb18030", "cp949", "big5hkscs")
# Each list has one Latin code page: a few accented names are too little to tell two of them apart.
TABLE_ENCODINGS = (*UNICODE_ENCODINGS, "cp1252", "cp1251", *EAST_ASIAN_ENCODINGS)
FILE_NAME_ENCODINGS = ("utf-8", "cp1252", "cp1251", *EAST_ASIAN_ENCODINGS)
ZIP_NAME_ENCODINGS = ("utf-8", "cp850", *EAST_ASIAN_ENCODINGS)


def detect_encoding(content: bytes, candidates: Sequence[str]) -> str | None:
    """Return the name of the codec among `candidates` that fits `content`, or None if none does."""
    return chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=candidates,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
