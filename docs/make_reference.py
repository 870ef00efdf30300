"""Print reference.md from the declarations that the admin and the study file use."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

import django

from attacks.specs import Parameter, SettingSpec, list_parameters
from attacks.specs.registry import BUILT_IN_SPECS


def format_table(title: str, rows: Iterable[str]) -> str:
    return "\n".join([f"### {title}\n", "| Key | Default | Meaning |", "|---|---|---|", *rows])


def format_row(key: str, default: Any, choices: Sequence[str], description: str) -> str:
    default_text = "" if default is None else f"`{json.dumps(default)}`"
    choices_text = f" One of `{'`, `'.join(choices)}`." if choices else ""
    return f"| `{key}` | {default_text} | {description}{choices_text} |"


def format_option_row(field: Any) -> str:
    choices = [value for value, _ in field.choices or []]
    return format_row(field.name, field.get_default(), choices, field.help_text)


def format_parameter_row(parameter: Parameter) -> str:
    return format_row(parameter.name, parameter.default, parameter.choices, parameter.description)


def build_reference() -> str:
    from study.authoring.texts import DEFAULTS
    from study.models import Study

    sections = [
        "# Reference\n\nMade by `python -m docs.make_reference > docs/reference.md`.",
        "## Options of a study",
    ]
    for topic, names in Study.OPTIONS.items():
        rows = [format_option_row(Study._meta.get_field(name)) for name in names]
        sections.append(format_table(topic, rows))
    sections += [
        "## Parameters of a setting\n\nThe strength is the number in the setting's name.",
        format_table("Every setting", map(format_parameter_row, list_parameters(SettingSpec))),
    ]
    for spec_class in BUILT_IN_SPECS:
        rows = [
            format_parameter_row(parameter)
            for parameter in list_parameters(spec_class)
            if parameter.name not in SettingSpec.model_fields
        ]
        sections.append(format_table(spec_class.family, rows))
    sections.append(f"## Keys of the texts\n\n`{'`, `'.join(DEFAULTS)}`")
    return "\n\n".join(sections)


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "study.config.settings"
    django.setup()
    print(build_reference())
