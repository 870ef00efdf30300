"""Number formats for pages, reports and commands. A missing value is a dash, never 0."""

import math
from datetime import timedelta


def format_number(value: float | str | None, format_spec: str = ",") -> str:
    return "–" if value is None or value == "" else format(value, format_spec).replace("-", "−")


def format_percent(fraction: float | None) -> str:
    return format_number(fraction, ".1%")


def format_points(fraction: float) -> str:
    return format_number(100 * fraction, "+.1f")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_p_value(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_duration(duration: timedelta) -> str:
    hours, minutes = divmod(math.ceil(duration.total_seconds() / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
