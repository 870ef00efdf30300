"""Validation of the texts that a researcher replaces, and selection of those to store."""

import html
import re
from collections.abc import Mapping

from django.utils.html import strip_tags

from study.authoring import texts

# These may be empty, because no button's label or screen's explanation depends on them.
OPTIONAL_KEYS = ("test_drives", "watch", "practice")
# Whitespace, and the format characters that have no glyph.
INVISIBLE_TEXT = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]*")


def select_replacements(values: Mapping[str, str]) -> dict[str, str]:
    """Return the fewest texts to store so that `texts.resolve_texts` gives `values`."""
    replacements = texts.select_changed_texts(values)
    for key, base_key in texts.VARIANT_BASE_KEYS.items():
        if key in values and base_key in replacements:
            replacements.setdefault(key, texts.DEFAULTS[key])
            if replacements[key] == replacements[base_key]:
                del replacements[key]
    return replacements


def list_empty_keys(values: Mapping[str, str]) -> list[str]:
    """List the required texts among `values` whose Markdown renders nothing visible."""
    return [
        key
        for key, markup in texts.render_texts(values).items()
        if key not in OPTIONAL_KEYS and INVISIBLE_TEXT.fullmatch(html.unescape(strip_tags(markup)))
    ]
