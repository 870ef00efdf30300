"""Importing, labelling and deleting a study's photos."""

import zipfile
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import IO

import numpy as np
from django.db.models import Q

from attacks.images import read_photo, read_photo_variants
from attacks.results import Progress, ignore_progress
from attacks.specs import SUPPLIED
from study.authoring import attack_settings, locking
from study.errors import StudyError
from study.inputs.labels import Labels, read_labels
from study.inputs.names import build_png_name
from study.inputs.photos import SourceFile, build_photo_names, get_directory_class
from study.jobs import queue
from study.models import CalibrationPhoto, Job, Photo, Study
from study.storage import image_cleanup, image_store

PHOTOS_PER_TRANSACTION = 20
ROWS_PER_QUERY = 200


@dataclass
class ImportResult:
    added_count: int = 0
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def import_photos(
    study: Study,
    sources: Sequence[SourceFile],
    result: ImportResult,
    names: Sequence[str] = (),
    for_calibration: bool = False,
) -> Iterator[float]:
    """Import the readable photos in batches, and yield the progress fraction after each batch."""
    names = names or build_photo_names(source.path for source in sources)
    for start in range(0, len(sources), PHOTOS_PER_TRANSACTION):
        batch = slice(start, start + PHOTOS_PER_TRANSACTION)
        with image_cleanup.protect_images():
            # Decoded before the transaction, because SQLite has a single writer.
            photos = store_photos(sources[batch], result, names[batch], for_calibration)
            with locking.lock_study(study) as current:
                # Participants never see calibration photos, so an opened study accepts them too.
                if for_calibration:
                    result.added_count += add_calibration_photos(study, photos)
                else:
                    locking.require_draft(current)
                    add_photos(study, photos, result)
        yield min(1, batch.stop / len(sources))


def store_photos(
    sources: Sequence[SourceFile],
    result: ImportResult,
    names: Sequence[str] = (),
    for_calibration: bool = False,
    progress: Progress = ignore_progress,
) -> list[Photo]:
    """Store the readable photos' images and return unsaved rows. Add errors to `result`."""
    names = names or build_photo_names(source.path for source in sources)
    stage = "Reading calibration photos" if for_calibration else "Reading photos"
    photos = []
    for source, name in zip(sources, names, strict=True):
        pixels = unconverted = None
        if len(name) > Photo.MAX_NAME_LENGTH:
            result.errors.append(f"{name} is over {Photo.MAX_NAME_LENGTH} characters. Shorten it.")
        elif for_calibration:
            pixels = source.decode(read_photo, result.errors)
        elif variants := source.decode(read_photo_variants, result.errors):
            pixels, unconverted = variants
        if pixels is None:
            continue
        photo = Photo(name=name, label=get_directory_class(source))
        photo.image = image_store.save_pixels(pixels)
        if unconverted is not None and not np.array_equal(pixels, unconverted):
            photo.unconverted_image = image_store.save_pixels(unconverted)
        photos.append(photo)
        progress(stage, len(photos) / len(sources))
    return photos


def add_photos(study: Study, photos: Sequence[Photo], result: ImportResult) -> None:
    """Insert copies of those of `photos` that `study` lacks. The caller holds the study's lock."""
    has_digest = Q(image__in=[photo.image for photo in photos])
    has_name = Q(name__in=[photo.name for photo in photos])
    rows_by_digest = {row.image: row for row in study.photos.filter(has_digest | has_name)}
    existing_names = {row.name for row in rows_by_digest.values()}
    new_rows = []
    for photo in map(copy, photos):
        duplicate = rows_by_digest.get(photo.image)
        if duplicate and duplicate.name != photo.name:
            result.warnings.append(f"{photo} is the same photo as {duplicate}, so it was skipped.")
        elif duplicate:
            if photo.unconverted_image and not duplicate.unconverted_image:
                duplicate.unconverted_image = photo.unconverted_image
                duplicate.save(update_fields=["unconverted_image"])
        elif photo.name in existing_names:
            result.errors.append(
                f"The study already has another photo named {photo}. "
                "Rename the new one, or delete the old one in the admin."
            )
        else:
            photo.study = study
            rows_by_digest[photo.image] = photo
            new_rows.append(photo)
    Photo.objects.bulk_create(new_rows, batch_size=ROWS_PER_QUERY)
    result.added_count += len(new_rows)


def add_calibration_photos(study: Study, photos: Sequence[Photo]) -> int:
    """Insert those of `photos` that are not yet calibration photos, and return their number."""
    previous_count = study.calibration_photos.count()
    rows = [CalibrationPhoto(study=study, image=photo.image) for photo in photos]
    CalibrationPhoto.objects.bulk_create(rows, batch_size=ROWS_PER_QUERY, ignore_conflicts=True)
    added_count = study.calibration_photos.count() - previous_count
    if added_count:
        queue.dismiss_failed_jobs(study)
    return added_count


def delete_calibration_photos(study: Study) -> None:
    """Delete all rows. A setting that has pairs keeps the images that it was calibrated on."""
    with locking.lock_study(study), image_cleanup.delete_unused_images(study):
        study.calibration_photos.all().delete()
        queue.dismiss_failed_jobs(study)


def delete_photos(study: Study, photo_ids: Collection[int]) -> int:
    with locking.lock_draft_study(study), image_cleanup.delete_unused_images(study):
        locking.delete_test_participants(study)
        names = set(study.photos.filter(pk__in=photo_ids).values_list("name", flat=True))
        # A later photo with the same name must not inherit the deleted one's supplied images.
        for setting in study.settings.filter(name=SUPPLIED):
            for name in names:
                setting.supplied.pop(name, None)
                setting.supplied_real.pop(name, None)
            setting.skipped_photos = [name for name in setting.skipped_photos if name not in names]
            setting.save(update_fields=["supplied", "supplied_real", "skipped_photos"])
        queue.dismiss_failed_jobs(study, Q(photos__in=photo_ids))
        study.photos.filter(pk__in=photo_ids).delete()
    return len(names)


def import_labels(study: Study, file: IO[bytes], file_name: str) -> ImportResult:
    photo_names = list(study.photos.values_list("name", flat=True))
    if not photo_names:
        raise StudyError("Add the photos first, then their labels.")
    labels = read_labels(file, file_name, photo_names)
    with locking.lock_draft_study(study):
        warnings = apply_labels(study, labels)
        for setting in study.settings.filter(name=SUPPLIED):
            attack_settings.require_targets(setting)
    return ImportResult(len(labels.by_photo), warnings)


def apply_labels(study: Study, labels: Labels) -> list[str]:
    """Store `labels` and return warnings for the user. The caller holds the study's lock."""
    changed_photos = []
    kept_target_count = 0
    for photo in study.photos.all():
        if photo.name not in labels.by_photo:
            continue
        label, target = labels.by_photo[photo.name]
        if not labels.has_targets and photo.target is not None:
            target = photo.target
            kept_target_count += 1
            if label == target:
                raise StudyError(
                    f"{labels.file_name} gives {photo} the label {label}, which is its stored "
                    "target. Add a 'target' column."
                )
        if (photo.label, photo.target) != (label, target):
            photo.label = label
            photo.target = target
            changed_photos.append(photo)
    attacked = study.photos.filter(Q(pairs__isnull=False) | Q(jobs__state__in=Job.ACTIVE_STATES))
    attacked_ids = set(attacked.values_list("pk", flat=True))
    if conflicts := [photo for photo in changed_photos if photo.pk in attacked_ids]:
        raise StudyError(
            f"{labels.file_name} changes the classes of {len(conflicts)} photo(s) that already "
            f"have pairs, such as {conflicts[0]}. Discard the study's pairs first, "
            f"{attack_settings.DISCARD_PAIRS_HINT}."
        )
    if Photo.objects.bulk_update(changed_photos, ["label", "target"], batch_size=ROWS_PER_QUERY):
        queue.dismiss_failed_jobs(study)
    warnings = list(labels.warnings)
    if kept_target_count:
        warnings.append(
            f"{labels.file_name} has no 'target' column, so {kept_target_count:,} photo(s) keep "
            "their stored targets. An empty 'target' column removes them."
        )
    return warnings


def write_photo_archive(study: Study, file: IO[bytes]) -> None:
    """Write a ZIP of the photos as PNGs, with the pixels that attacks start from."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, digest in study.photos.order_by("name").values_list("name", "image"):
            archive.writestr(f"photos/{build_png_name(name)}", image_store.read_png(digest))


def describe_photo_shortage(study: Study) -> str:
    """Return an error message if no photo is left for main trials, and otherwise ""."""
    photo_count = study.photos.count()
    counts_by_option = {"test_drives": study.test_drives, "catch_trials": study.catch_trial_count}
    required_count = sum(counts_by_option.values()) + 1
    if not photo_count:
        return "The study has no photos. Add some."
    if photo_count >= required_count:
        return ""
    names = [name for name, count in counts_by_option.items() if count]
    values = " and ".join(f"{name} = {counts_by_option[name]}" for name in names)
    return (
        f"The study has {photo_count} photo(s), but needs at least {required_count} with "
        f"{values}, to leave one for main trials. Add photos, or lower {' or '.join(names)}."
    )


@locking.cache_if_frozen
def get_reserved_photo_ids(study: Study) -> tuple[list[int], list[int]]:
    """Return the ids of the photos for test drives, and of those for catch trials.

    Ordering by digest is a random draw that need not be stored: photos are fixed after opening.
    """
    ordered_ids = study.photos.order_by("image").values_list("pk", flat=True)
    reserved_ids = list(ordered_ids[: study.test_drives + study.catch_trial_count])
    return reserved_ids[: study.test_drives], reserved_ids[study.test_drives :]
