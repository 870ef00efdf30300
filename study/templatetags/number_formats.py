from django import template

from attacks.classes import get_class_name
from study import formatting

register = template.Library()
register.filter(formatting.format_number)
register.filter(formatting.format_count)
register.filter(formatting.format_points)
register.filter(formatting.format_p_value)
register.filter(formatting.format_duration)


@register.filter
def format_class(index: int | None) -> str:
    return "–" if index is None else f"{get_class_name(index)} ({index})"
