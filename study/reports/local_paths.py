"""Removes local directories from published values."""

import re
from pathlib import PureWindowsPath
from typing import Any

# From the start of an absolute, home-relative or dot-relative path to its last separator.
DIRECTORY_PATTERN = re.compile(r"(?<![^\s:='\"(])(~[\w.-]*|\.\.?|[A-Z]:)?[/\\](?![/\s]).*[/\\]")


def remove_directories(value: Any, key: str = "") -> Any:
    """Return the JSON `value` with each local path cut to its file name.

    A directory may name its owner. A plug-in may put a path under any key, or inside a sentence.
    """
    if isinstance(value, dict):
        return {name: remove_directories(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [remove_directories(item, key) for item in value]
    if not isinstance(value, str):
        return value
    if key.endswith("checkpoint"):
        # PureWindowsPath splits at both / and \.
        return PureWindowsPath(value).name
    return DIRECTORY_PATTERN.sub("", value)
