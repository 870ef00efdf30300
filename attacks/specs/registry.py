"""The registry of attack families, built in or from plug-ins, and the parser of setting names."""

import logging
import re
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from pydantic import BaseModel, ValidationError

from attacks.errors import AttackError
from attacks.specs.base import SUPPLIED, Spec
from attacks.specs.baselines import BIM, FeatureSpace, HotCold, Semantic, Sparse
from attacks.specs.d2b import D2B

logger = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "whichreal.attacks"
BUILT_IN_SPECS: tuple[type[Spec], ...] = (BIM, D2B, HotCold, Sparse, FeatureSpace, Semantic)


@cache
def get_attack_families() -> dict[str, type[Spec]]:
    """Return the spec classes by family. A plug-in that fails to load is logged and skipped."""
    spec_classes = {spec_class.family: spec_class for spec_class in BUILT_IN_SPECS}
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            spec_class = entry_point.load()
            _check_plug_in(spec_class, reserved_names=[*spec_classes, SUPPLIED])
            spec_classes[spec_class.family] = spec_class
        except Exception as error:  # An error in a plug-in must not stop a running study.
            logger.warning("The plug-in %s was left out: %s", entry_point.value, error)
    return spec_classes


def _check_plug_in(spec_class: Any, reserved_names: list[str]) -> None:
    if not (issubclass(spec_class, Spec) and spec_class.example and spec_class.implementation):
        raise AttackError("it must be a subclass of attacks.specs.Spec")
    family = spec_class.family
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9]{0,28}[A-Za-z])?", family):
        raise AttackError(
            f"its family '{family}' must be up to 30 letters and digits, with a letter at each end"
        )
    if family.casefold() in map(str.casefold, reserved_names):
        raise AttackError(f"the family {family} exists already")


def parse_setting(name: str, /, **options: Any) -> Spec:
    """Return the spec for a `name` such as `BIM4` or `d2b30`, with `options` as its parameters."""
    spec_class, strength = split_setting_name(name)
    if "strength" in options:
        raise AttackError(f"{name}: the strength is the number in the name; remove 'strength'.")
    try:
        return spec_class(strength=strength, **options)
    except ValidationError as error:
        raise AttackError(f"{name}: {format_validation_error(error, spec_class)}") from None


def split_setting_name(name: str) -> tuple[type[Spec], float]:
    """Return the spec class and the strength. `name` may omit a strength that has a default."""
    normalised_name = name.strip().replace("²", "2")
    spec_classes = get_attack_families().values()
    for spec_class in spec_classes:
        strength_field = spec_class.model_fields["strength"]
        pattern = rf"{spec_class.family}(?:[ _-]?(\d*\.?\d+))?"
        match = re.fullmatch(pattern, normalised_name, re.IGNORECASE)
        if match and (match[1] or not strength_field.is_required()):
            return spec_class, float(match[1] or strength_field.default)
    examples = ", ".join(spec_class.example for spec_class in spec_classes)
    raise AttackError(
        f"Unknown setting '{name}'. Use an attack and its strength, as in {examples}; "
        "or install its plug-in here."
    )


def format_validation_error(error: ValidationError, model: type[BaseModel]) -> str:
    """Join the errors from validating `model` into one message that names each key."""
    messages = []
    for detail in error.errors():
        key = ".".join(map(str, detail["loc"]))
        message = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            valid_keys = ", ".join(field for field in model.model_fields if field != "strength")
            messages.append(f"unknown key '{key}' (the keys are {valid_keys})")
        elif detail["type"] == "missing":
            messages.append(f"'{key}' is missing")
        elif not key:
            messages.append(message)
        else:
            messages.append(f"{key} = {detail['input']!r}: {message}")
    return "; ".join(messages) + "."
