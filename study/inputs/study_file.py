"""Reading a study file: a study's whole configuration as TOML."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from attacks.errors import UserError
from attacks.specs import MeasurementSpec, SettingSpec, format_validation_error, parse_setting
from attacks.specs.paper import MISSING_CHECKPOINT_WARNING, ROBUST_MODEL, build_paper_settings
from study.errors import StudyError
from study.inputs.photos import SourceFile, list_source_files
from study.inputs.supplied_files import SuppliedFiles

MAX_FILE_MEGABYTES = 1
# tomllib's time and memory grow with the square of a dotted key's length.
DEEP_KEY_PATTERN = re.compile(r"""(\.[ \t]*+[\w"'-]++[ \t]*+){100}""")


class SettingSchema(BaseModel, extra="allow"):
    name: str = Field(min_length=1, max_length=100)
    label: str = Field("", max_length=100)
    images: str = ""
    real_images: str = ""
    skip_missing: bool = False
    allow_misaligned: bool = False


class PresetSchema(BaseModel, extra="forbid"):
    name: Literal["paper"]
    robust_model: str = ROBUST_MODEL
    robust_checkpoint: str = ""


class StudyFileSchema(BaseModel, extra="allow"):
    """The top-level keys. Any other key is a study option, which `StudyForm` validates."""

    slug: str
    photos: str
    labels: str = ""
    calibration: str = ""
    preset: PresetSchema | None = None
    settings: list[SettingSchema] = []
    texts: dict[str, str] = {}
    barred_studies: list[str] = []


@dataclass(frozen=True)
class StudyFile:
    name: str
    document: StudyFileSchema
    options: dict[str, Any]
    photos_path: Path
    labels_path: Path | None
    photo_sources: list[SourceFile]
    calibration_sources: list[SourceFile]
    specs_by_label: dict[str, SettingSpec]
    supplied_by_label: dict[str, SuppliedFiles]
    warnings: list[str]


def read_study_file(path: Path) -> StudyFile:
    """Validate the file at `path`, and list the image files that it refers to."""
    values = _parse_toml(path)
    try:
        document = StudyFileSchema.model_validate(values)
        entries = _index_settings_by_label(document)
        specs = {label: _parse_spec(entry) for label, entry in entries.items()}
    except ValidationError as error:
        # The schema is used to list the valid keys, and only the preset rejects unknown ones.
        raise StudyError(f"{path.name}: {format_validation_error(error, PresetSchema)}") from None
    except UserError as error:
        raise StudyError(f"{path.name}: {error}") from None
    preset = document.preset
    warnings = [MISSING_CHECKPOINT_WARNING] if preset and not preset.robust_checkpoint else []

    def resolve_path(value: str) -> Path:
        return path.parent / Path(value.replace("\\", "/")).expanduser()

    def list_sources(value: str) -> list[SourceFile]:
        return list_source_files(resolve_path(value), warnings) if value else []

    return StudyFile(
        name=path.name,
        document=document,
        # The paper had no catch trials.
        options=({"catch_trials": 0} if preset else {}) | (document.model_extra or {}),
        photos_path=resolve_path(document.photos),
        labels_path=resolve_path(document.labels) if document.labels else None,
        photo_sources=list_sources(document.photos or "."),
        calibration_sources=list_sources(document.calibration),
        specs_by_label=specs,
        supplied_by_label={
            label: SuppliedFiles(
                list_sources(entry.images),
                list_sources(entry.real_images),
                entry.skip_missing,
                entry.allow_misaligned,
            )
            for label, entry in entries.items()
            if entry.images
        },
        warnings=warnings,
    )


def _parse_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_MEGABYTES * 1e6:
        raise StudyError(f"{path.name} is over {MAX_FILE_MEGABYTES} MB. Give a study's TOML file.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if not DEEP_KEY_PATTERN.search(text):
            return tomllib.loads(text)
    except UnicodeDecodeError:
        raise StudyError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        has_backslash = str(error).startswith(("Unescaped", "Invalid hex value"))
        hint = " In a path, write / for each backslash." if has_backslash else ""
        raise StudyError(f"{path.name} is not valid TOML: {error}.{hint}") from None
    except RecursionError:
        pass
    raise StudyError(f"{path.name} nests arrays or tables too deeply. A study needs 2 levels.")


def _index_settings_by_label(document: StudyFileSchema) -> dict[str, SettingSchema]:
    entries: dict[str, SettingSchema] = {}
    if preset := document.preset:
        specs = build_paper_settings(preset.robust_checkpoint, preset.robust_model)
        for label, spec in specs.items():
            entries[label] = SettingSchema(name=spec.name, **spec.dump_options())
    for entry in document.settings:
        label = entry.label.strip()
        if not label:
            label = entry.name.strip() if entry.images else _parse_spec(entry).name
        if label.casefold() in map(str.casefold, entries):
            raise StudyError(f"two settings are labelled '{label}'. Give each its own label.")
        entries[label] = entry
    if not entries:
        raise StudyError("'settings' is missing. Add a [[settings]] table or a [preset].")
    return entries


def _parse_spec(entry: SettingSchema) -> SettingSpec:
    options = entry.model_extra or {}
    for key in ("real_images", "skip_missing", "allow_misaligned"):
        if getattr(entry, key) and not entry.images:
            raise StudyError(f"{entry.name}: {key} requires the key images, which is missing.")
    try:
        return MeasurementSpec(**options) if entry.images else parse_setting(entry.name, **options)
    except ValidationError as error:
        message = format_validation_error(error, MeasurementSpec)
        raise StudyError(f"{entry.name}: {message}") from None
