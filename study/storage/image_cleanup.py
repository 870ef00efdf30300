"""Deleting stored images that no row references.

Studies share images by digest, and an image is stored before the row that references it is
committed. So writers hold a shared lock from `save_png` to their commit, and deletion runs only
while it holds that lock exclusively. It never waits for the lock: candidates stay in
`ReleasedImage` until the last writer finishes, or until the sweeper's next attempt.
"""

import logging
import math
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.db import Error, transaction
from django.db.models import Exists, OuterRef, QuerySet

from study.errors import StudyError
from study.models import CalibrationPhoto, Job, Pair, Photo, ReleasedImage, Setting, Study
from study.storage import image_store
from study.storage.batches import split_into_batches
from study.storage.image_lock import acquire_image_lock
from study.storage.transactions import open_write_transaction

logger = logging.getLogger(__name__)

# Each model's digest column, and its lookup path to the study.
DIGEST_COLUMNS: list[tuple[Any, str, str]] = [
    (Photo, "image", "study"),
    (Photo, "unconverted_image", "study"),
    (CalibrationPhoto, "image", "study"),
    (Pair, "image", "setting__study"),
    (Pair, "real_image", "setting__study"),
]
ROWS_PER_QUERY = 500
# A request may hold SQLite's write lock while it deletes, and S3 is slow. The sweeper continues.
MAX_DELETION_SECONDS = 2
IMAGES_PER_BATCH = 100


class _ThreadState(threading.local):
    has_shared_lock = False


_thread_state = _ThreadState()


@contextmanager
def _log_cleanup_errors() -> Iterator[None]:
    """Only log a failed cleanup: it must not fail committed work, or hide another exception."""
    try:
        yield
    except (Error, OSError, StudyError) as error:
        logger.warning("Unused images could not be deleted (%s).", error)


@contextmanager
def protect_images() -> Iterator[None]:
    """Keep every process from deleting images during the block. It may be nested.

    Wrap `save_png` together with the transaction that references the digest, from outside that
    transaction. Images that the block saved, on any thread, and left unreferenced are deleted
    afterwards, also if it raised.
    """
    if _thread_state.has_shared_lock:
        yield
        return
    saved_digests = set[str]()
    try:
        with acquire_image_lock(exclusive=False), image_store.record_saved_digests(saved_digests):
            _thread_state.has_shared_lock = True
            yield
    finally:
        _thread_state.has_shared_lock = False
        with _log_cleanup_errors():
            _release_images(_exclude_column_references(saved_digests))
            delete_released_images()


@contextmanager
def delete_unused_images(study: Study) -> Iterator[None]:
    """Open a transaction, and after its commit delete the images that `study` has released."""
    study_id = study.pk
    with open_write_transaction():
        previous_digests = get_referenced_digests(study_id)
        yield
        _release_images(previous_digests - get_referenced_digests(study_id))
        transaction.on_commit(partial(delete_released_images, MAX_DELETION_SECONDS))


@_log_cleanup_errors()
def delete_released_images(max_seconds: float = math.inf) -> None:
    """Delete the released images that have no reference, unless a writer holds the lock."""
    # PostgreSQL would grant the exclusive lock to the session that holds the shared one.
    if _thread_state.has_shared_lock or not ReleasedImage.objects.exists():
        return
    with acquire_image_lock(exclusive=True) as is_acquired:
        if not is_acquired:
            return
        released = dict(ReleasedImage.objects.values_list("pk", "digest"))
        unused_digests = _exclude_column_references(set(released.values()))
        if unused_digests:
            unused_digests -= _get_setting_digests(Setting.objects.all())
        deadline = time.monotonic() + max_seconds
        for batch in split_into_batches(released, IMAGES_PER_BATCH):
            digests = unused_digests & {released[pk] for pk in batch}
            list(image_store.map_images(image_store.delete_image, digests))
            ReleasedImage.objects.filter(pk__in=batch).delete()
            if time.monotonic() > deadline:
                return


def get_referenced_digests(study_id: int | None = None) -> set[str]:
    """Return the digests that one study references, or that any study does."""
    study_settings = Setting.objects.all()
    if study_id is not None:
        study_settings = study_settings.filter(study=study_id)
    digests = _get_setting_digests(study_settings)
    for model, column, study_lookup in DIGEST_COLUMNS:
        filters = {} if study_id is None else {study_lookup: study_id}
        digests.update(model.objects.filter(**filters).values_list(column, flat=True))
    return digests - {""}


def _get_setting_digests(study_settings: QuerySet[Setting]) -> set[str]:
    digests = set[str]()
    rows = study_settings.annotate(
        has_pairs=Exists(Pair.objects.filter(setting=OuterRef("pk"))),
        has_jobs=Exists(Job.objects.filter(setting=OuterRef("pk"), state__in=Job.ACTIVE_STATES)),
    )
    for setting in rows.iterator(20):
        digests.update(setting.supplied.values(), setting.supplied_real.values())
        # A setting with neither gets new calibration photos when it is next generated.
        if setting.has_pairs or setting.has_jobs:
            digests.update(setting.calibrated_on.get("others", []))
            digests.update(photo["image"] for photo in setting.calibrated_on.get("photos", []))
    return digests


def _exclude_column_references(digests: set[str]) -> set[str]:
    remaining = set(digests)
    for model, column, _ in DIGEST_COLUMNS:
        for batch in split_into_batches(list(remaining), ROWS_PER_QUERY):
            rows = model.objects.filter(**{f"{column}__in": batch})
            remaining.difference_update(rows.values_list(column, flat=True))
    return remaining


def _release_images(digests: Collection[str]) -> None:
    ReleasedImage.objects.bulk_create(ReleasedImage(digest=digest) for digest in digests)
