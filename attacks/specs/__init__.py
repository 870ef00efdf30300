"""Each attack's parameters, declared once: forms, files and the command line derive from them."""

from attacks.specs.base import SUPPLIED, MeasurementSpec, SettingSpec, Spec
from attacks.specs.baselines import BIM, FeatureSpace, HotCold, Semantic, Sparse
from attacks.specs.d2b import D2B
from attacks.specs.model_names import DEFAULT_MODEL, DEFAULT_REFERENCE, parse_architecture
from attacks.specs.parameters import Parameter, list_parameters
from attacks.specs.registry import (
    format_validation_error,
    get_attack_families,
    parse_setting,
    split_setting_name,
)

__all__ = [
    "BIM",
    "D2B",
    "DEFAULT_MODEL",
    "DEFAULT_REFERENCE",
    "SUPPLIED",
    "FeatureSpace",
    "HotCold",
    "MeasurementSpec",
    "Parameter",
    "Semantic",
    "SettingSpec",
    "Sparse",
    "Spec",
    "format_validation_error",
    "get_attack_families",
    "list_parameters",
    "parse_architecture",
    "parse_setting",
    "split_setting_name",
]
