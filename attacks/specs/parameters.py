"""A spec's fields as plain data, for the admin's form, the command line and the reference."""

from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from attacks.specs.base import SettingSpec


@dataclass(frozen=True)
class Parameter:
    name: str
    # bool, int or float. It is str for any other annotation, whose text pydantic then parses.
    value_type: type
    # Empty unless the annotation is a `Literal`.
    choices: tuple[Any, ...]
    is_required: bool
    # None if the parameter is required.
    default: Any
    description: str


def list_parameters(spec_class: type[SettingSpec]) -> list[Parameter]:
    """Return all parameters of `spec_class` in declaration order, inherited ones first."""
    return [_build_parameter(name, field) for name, field in spec_class.model_fields.items()]


def _build_parameter(name: str, field: FieldInfo) -> Parameter:
    annotation: Any = field.annotation
    return Parameter(
        name=name,
        value_type=annotation if annotation in (bool, int, float) else str,
        choices=get_args(annotation) if get_origin(annotation) is Literal else (),
        is_required=field.is_required(),
        default=None if field.is_required() else field.get_default(call_default_factory=True),
        description=field.description or "",
    )
