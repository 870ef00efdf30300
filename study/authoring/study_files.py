"""Creating or updating a study from its study file, and describing one in the same keys."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

import tomli_w
from django.db import transaction
from django.forms.models import model_to_dict

from attacks.results import Progress, ignore_progress
from study.authoring import attack_settings, locking, photos, supplied_images, text_edits
from study.authoring.studies import StudyForm, save_options
from study.errors import StudyError
from study.inputs.labels import Labels, read_labels
from study.inputs.photos import build_photo_names
from study.inputs.study_file import StudyFile
from study.models import Photo, Setting, Study
from study.storage import image_cleanup
from study.storage.transactions import open_write_transaction


def load_study(
    file: StudyFile,
    progress: Progress = ignore_progress,
    discarded_labels: Collection[str] | None = None,
) -> tuple[Study, photos.ImportResult]:
    """Create the study, or update the draft with the same slug. On an error, nothing changes.

    The pairs of the settings in `discarded_labels` are deleted first; if it is empty, all pairs.

    Images are read and checked outside any transaction, because SQLite has a single writer that
    open studies need. Transactions that are rolled back find the other errors before that work.
    """
    result = photos.ImportResult(warnings=list(file.warnings))
    labels = _read_label_file(file)
    with open_write_transaction():
        _save_configuration(file, discarded_labels)
        transaction.set_rollback(True)

    with image_cleanup.protect_images():
        new_photos = photos.store_photos(file.photo_sources, result, progress=progress)
        calibration_photos = photos.store_photos(
            file.calibration_sources, result, for_calibration=True, progress=progress
        )
        _raise_errors(result.errors)
        with open_write_transaction():
            study = _save_configuration(file, discarded_labels)
            _add_photos(study, file, new_photos, labels, photos.ImportResult())
            all_photos = list(study.photos.all())
            transaction.set_rollback(True)
        prepared = {}
        for label, files in file.supplied_by_label.items():
            try:
                prepared[label] = supplied_images.prepare_setting(
                    label, files, file.specs_by_label[label], all_photos, progress
                )
            except StudyError as error:
                result.errors.append(str(error))
        _raise_errors(result.errors)

        with open_write_transaction():
            study = _save_configuration(file, discarded_labels)
            with image_cleanup.delete_unused_images(study):
                _add_photos(study, file, new_photos, labels, result)
                study.calibration_photos.all().delete()
                photos.add_calibration_photos(study, calibration_photos)
                for label, (spec, images, warnings) in prepared.items():
                    attack_settings.upsert_setting(study, spec, label, images)
                    result.warnings += warnings
    return study, result


def _raise_errors(errors: list[str]) -> None:
    if errors:
        raise StudyError("\n".join([*errors, "Nothing was loaded."]))


def _read_label_file(file: StudyFile) -> Labels | None:
    if file.labels_path is None:
        return None
    existing_photos = Photo.objects.filter(study__slug=file.document.slug)
    names = set(existing_photos.values_list("name", flat=True))
    names.update(build_photo_names(source.path for source in file.photo_sources))
    with file.labels_path.open("rb") as label_file:
        return read_labels(label_file, file.labels_path.name, sorted(names))


def _add_photos(
    study: Study,
    file: StudyFile,
    new_photos: list[Photo],
    labels: Labels | None,
    result: photos.ImportResult,
) -> None:
    photos.add_photos(study, new_photos, result)
    _raise_errors(result.errors)
    existing_names = set(study.photos.values_list("name", flat=True))
    if unlisted_names := existing_names - {photo.name for photo in new_photos}:
        result.warnings.append(
            f"The study keeps {len(unlisted_names)} photo(s) that are not in {file.photos_path}, "
            f"such as {min(unlisted_names)}. Delete them in the admin if they are not needed."
        )
    if labels:
        result.warnings += photos.apply_labels(study, labels)


def _discard_pairs(study: Study | None, labels: Collection[str]) -> None:
    all_labels = list(study.settings.values_list("label", flat=True)) if study else []
    for label in labels:
        if label not in all_labels:
            raise StudyError(
                f"--discard-pairs: the study has no setting '{label}'. "
                f"Its settings are: {', '.join(all_labels) or 'none yet'}."
            )
    if study:
        selected = study.settings.filter(label__in=labels or all_labels)
        attack_settings.discard_pairs(study, selected)


def _save_configuration(file: StudyFile, discarded_labels: Collection[str] | None) -> Study:
    """Store the study's options and its generated settings. Call it inside a transaction."""
    if existing := Study.objects.filter(slug=file.document.slug).first():
        existing = locking.lock_study_row(existing)
        locking.require_draft(existing)
    if discarded_labels is not None:
        _discard_pairs(existing, discarded_labels)
    form = _build_valid_form(file, existing)
    study: Study = form.save(commit=False)
    study.texts = text_edits.select_replacements(file.document.texts)
    if empty_keys := text_edits.list_empty_keys(study.texts):
        raise StudyError(
            f"{file.name}: the text '{empty_keys[0]}' is empty, but participants need it. "
            "Write one, or delete the key to get the default."
        )
    save_options(study, form.changed_data)

    barred_studies = Study.objects.in_bulk(file.document.barred_studies, field_name="slug")
    for slug in file.document.barred_studies:
        if slug not in barred_studies:
            raise StudyError(f"{file.name}: barred_studies lists '{slug}', which does not exist.")
    study.barred_studies.set(barred_studies.values())

    unlisted_settings = study.settings.exclude(label__in=file.specs_by_label)
    if locked := (attack_settings.get_locked_settings(study) & unlisted_settings).first():
        raise StudyError(
            f"{file.name} no longer lists '{locked}', which has pairs. "
            f"List it again, or discard its pairs, {attack_settings.DISCARD_PAIRS_HINT}."
        )
    with image_cleanup.delete_unused_images(study):
        unlisted_settings.delete()
    for label, spec in file.specs_by_label.items():
        if label not in file.supplied_by_label:
            attack_settings.upsert_setting(study, spec, label)
    return study


def _build_valid_form(file: StudyFile, study: Study | None) -> StudyForm:
    slug = file.document.slug
    defaults = model_to_dict(Study(slug=slug, title=slug), list(StudyForm.base_fields))
    for key, value in file.options.items():
        if key not in defaults:
            keys = [*defaults, "labels", "calibration", "texts", "barred_studies", "preset"]
            hint = f"The keys are {', '.join(keys)}."
            if similar_keys := get_close_matches(key.lower(), keys, n=1):
                hint = f"Did you mean '{similar_keys[0]}'?"
            raise StudyError(f"{file.name}: unknown key '{key}'. {hint}")
        # A form's BooleanField would read any text, even "no", as true.
        is_bool_mismatch = isinstance(value, bool) != isinstance(defaults[key], bool)
        if is_bool_mismatch or isinstance(value, list | dict):
            example = _format_toml_value(0 if defaults[key] is None else defaults[key])
            raise StudyError(f"{file.name}: {key} takes a value like {example}.")
    form = StudyForm(defaults | file.options, instance=study)
    for key, errors in form.errors.items():
        choices = [value for value, _ in getattr(form.fields[key], "choices", [])]
        hint = f" Use {' or '.join(choices)}." if choices else ""
        value = _format_toml_value(form.data[key])
        raise StudyError(f"{file.name}: {key} = {value}. {errors[0]}{hint}")
    return form


def _format_toml_value(value: Any) -> str:
    return tomli_w.dumps({"key": value}).removeprefix("key = ").strip()


def get_configuration(study: Study) -> dict[str, Any]:
    """Return the keys and values of the study's file, except the paths."""
    return {
        **{name: getattr(study, name) for name in ("slug", "title", *Study.list_option_names())},
        "catch_trials": study.catch_trial_count,
        "barred_studies": list(study.barred_studies.values_list("slug", flat=True)),
        "texts": study.texts,
        "settings": list(map(_describe_setting, study.settings.defer(*Setting.DEFERRED_FIELDS))),
    }


def _describe_setting(setting: Setting) -> dict[str, Any]:
    entry = {"name": setting.name, "label": setting.label, **setting.options}
    if setting.skipped_photos:
        entry["skip_missing"] = True
    if setting.allow_misaligned:
        entry["allow_misaligned"] = True
    return entry
