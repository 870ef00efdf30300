"""Verifying a study's stored images against their digests, and generating lost ones again."""

from collections.abc import Sequence

from attacks.results import Progress, ignore_progress
from attacks.specs import SUPPLIED
from study.authoring import locking
from study.errors import StudyError
from study.generation.pairs import queue_missing_pairs
from study.jobs import queue
from study.models import Job, Pair, Study
from study.storage import image_cleanup, image_store

MAX_LISTED_NAMES = 5


def queue_pairs(study: Study, progress: Progress = ignore_progress) -> tuple[int, int]:
    """Queue the pairs that do not exist, and those whose image is missing or damaged.

    Returns the number of pairs that have lost their image, and the number of pairs queued.
    """
    try:
        lost_pairs = _find_lost_pairs(study, progress)
    except ConnectionError:
        # Workers wait for the store, so new pairs can be queued without the check.
        queued_count = 0 if study.frozen else queue_missing_pairs(study)
        if queued_count:
            return 0, queued_count
        raise
    with locking.lock_study(study) as locked_study:
        if locked_study.frozen:
            # The pairs' rows stay, so only an image with the same digest restores one.
            items = [(pair.setting_id, pair.photo_id) for pair in lost_pairs]
            return len(items), queue.queue_missing_items(study, Job.Kind.GENERATE, items)
        if lost_pairs:
            # The new image may differ from the lost one, so its metrics are measured again too.
            with image_cleanup.delete_unused_images(study):
                locking.delete_test_participants(study)
                Pair.objects.filter(pk__in=[pair.pk for pair in lost_pairs]).delete()
        return len(lost_pairs), queue_missing_pairs(locked_study)


def require_intact_images(study: Study, progress: Progress = ignore_progress) -> None:
    """Raise StudyError if an image that participants may be shown is missing or damaged."""
    lost_pairs = _find_lost_pairs(study, progress)
    if not lost_pairs:
        return
    remedy = f"Run 'whichreal generate {study.slug} --wait', or press Check the images."
    if study.frozen:
        remedy += (
            " An opened study takes only identical images: if they stay missing, generate on the "
            "kind of device that first made them, or copy them from a backup."
        )
    raise StudyError(
        f"The images of {len(lost_pairs)} pair(s) {_describe_loss(lost_pairs)} {remedy}"
    )


def _find_lost_pairs(study: Study, progress: Progress) -> list[Pair]:
    """Return the generated pairs whose image is missing or damaged, except left-out ones.

    Raises StudyError for an imported image, which cannot be generated again.
    """
    imported_names = {digest: name for name, digest in study.photos.values_list("name", "image")}
    for setting in study.settings.filter(name=SUPPLIED):
        for name, digest in [*setting.supplied.items(), *setting.supplied_real.items()]:
            imported_names.setdefault(digest, f"{name} of {setting}")
    pairs = Pair.objects.filter(setting__study=study, left_out=False)
    digests = sorted({*imported_names, *pairs.values_list("image", flat=True)})
    checks = image_store.map_images(_is_intact, digests, "Checking the images", progress)
    lost_digests = {digest for digest, is_intact in checks if not is_intact}
    if not lost_digests:
        return []
    if names := sorted(imported_names[digest] for digest in lost_digests & imported_names.keys()):
        raise StudyError(
            f"{len(names)} imported image(s) {_describe_loss(names)} If the data directory was "
            "moved, move its images too. Otherwise import the same files again, into this study "
            "or a new one."
        )
    pairs = pairs.select_related("photo").prefetch_related("setting").defer("provenance")
    return [pair for pair in pairs.order_by("pk") if pair.image in lost_digests]


def _is_intact(digest: str) -> bool:
    try:
        image_store.read_verified_png(digest)
    except image_store.MissingImageError:
        return False
    return True


def _describe_loss(items: Sequence[object]) -> str:
    names = ", ".join(map(str, items[:MAX_LISTED_NAMES]))
    ellipsis = ", …" if len(items) > MAX_LISTED_NAMES else ""
    return f"in {image_store.get_store_location()} are missing or damaged: {names}{ellipsis}."
