"""Validating, opening and closing a study."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.conf import settings
from django.db.models import Count, Q
from django.utils import timezone

from attacks.results import Progress, ignore_progress
from study.authoring import label_accuracy, locking, photos, text_edits
from study.authoring.exit_options import find_exit_errors
from study.errors import StudyError
from study.generation import image_repair
from study.models import Pair, Study
from study.trials import quotas, stimuli

LOCAL_HOSTS = (None, "localhost", "127.0.0.1", "::1")
# The largest side that fits a window of 1280 x 800.
MAX_RECOMMENDED_SIDE = 612


@dataclass
class ValidationResult:
    # These would invalidate the data or leave participants unpaid, so the study cannot open.
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def validate_study(study: Study) -> ValidationResult:
    result = ValidationResult()
    _check_stimuli(study, result)
    _check_sizes(study, result)
    _check_recruiting(study, result)
    _check_texts(study, result)
    result.warnings += label_accuracy.list_accuracy_warnings(study)
    if study.baseline and not study.settings.filter(label=study.baseline).exists():
        result.errors.append(f"The baseline '{study.baseline}' is not the label of a setting.")
    return result


def _check_texts(study: Study, result: ValidationResult) -> None:
    # The texts of a study that has been opened can no longer be corrected.
    for key in [] if study.frozen else text_edits.list_empty_keys(study.texts):
        result.errors.append(f"The {key} text is empty. Write one under Texts.")
    if "consent" not in study.texts:
        result.warnings.append(
            "The consent text is the general default. It names no researcher or ethics approval."
        )
    if study.title == study.slug:
        result.warnings.append(f"Participants see the title, which is still the slug '{study}'.")


def _check_stimuli(study: Study, result: ValidationResult) -> None:
    photo_count = study.photos.count()
    setting_count = study.settings.count()
    main_count = photo_count - study.test_drives - study.catch_trial_count
    if shortage := photos.describe_photo_shortage(study):
        result.errors.append(shortage)
    elif main_count < study.pairs_per_participant:
        result.warnings.append(
            "Nobody sees a photo twice, so each participant gets "
            f"{main_count} main trial(s), not {study.pairs_per_participant}."
        )
    if not setting_count:
        result.errors.append("The study has no settings. Add at least one.")

    counts = Pair.objects.filter(setting__study=study).aggregate(
        total=Count("pk"),
        identical=Count("pk", filter=Q(linf=0, left_out=False)),
        failed=Count("pk", filter=Q(success=False, left_out=False)),
        unbounded=Count("pk", filter=Q(bound_use__gt=1, left_out=False)),
        excluded=Count("pk", filter=Q(left_out=True)),
    )
    counts["skipped"] = sum(map(len, study.settings.values_list("skipped_photos", flat=True)))
    expected_count = photo_count * setting_count - counts["skipped"]
    missing_count = expected_count - counts["total"]
    if missing_count:
        result.errors.append(
            f"{missing_count} of {expected_count} pairs are missing; they must be generated first."
        )
    elif (
        not shortage
        and (counts["excluded"] or counts["skipped"])
        and study.settings.exclude(pk__in=quotas.get_main_pairs(study).values("setting"))
    ):
        result.errors.append("All pairs of a setting are left out. Delete it, or put some back.")
    for key, warning in (
        ("identical", "pair(s) have two identical images, which draws a rate towards 50%."),
        ("failed", "attack(s) failed. Their pairs are shown, and the report marks them."),
        ("unbounded", "D²B pair(s) break their bound, which their solver does not enforce."),
        ("excluded", "pair(s) are left out, and the report will say so."),
        ("skipped", "pair(s) have no supplied image and are not shown."),
    ):
        if counts[key]:
            result.warnings.append(f"{counts[key]} {warning}")


def _check_sizes(study: Study, result: ValidationResult) -> None:
    sizes = stimuli.list_image_sizes(study)
    # A catch trial's size does not matter, because it enters no rate.
    if len(set(study.settings.values_list("width", "height"))) > 1:
        result.warnings.append(
            "The study's images differ in size, so they are not all shown equally large or sharp."
        )
    width = max(size["width"] for size in sizes)
    height = max(size["height"] for size in sizes)
    if width > MAX_RECOMMENDED_SIDE or height > MAX_RECOMMENDED_SIDE:
        result.warnings.append(
            f"Images are never scaled down, so anyone whose window cannot hold two of {width} x "
            f"{height} device pixels is screened out."
        )


def _check_recruiting(study: Study, result: ValidationResult) -> None:
    errors = find_exit_errors(study.recruiter, study.completed_code, study.completed_url)
    result.errors += errors.values()
    if not study.catch_trial_count:
        result.warnings.append(
            "There are no catch trials. Someone who clicks at random looks like a perfect attack."
        )
    if urlsplit(settings.PUBLIC_URL).hostname in LOCAL_HOSTS:
        result.warnings.append(
            "The link works only on this machine. Set WHICHREAL_URL to the server's public address."
        )


def open_study(study: Study, progress: Progress = ignore_progress) -> list[str]:
    """Freeze the design and allow enrolment, or reopen a closed study. Return the warnings."""
    # Outside the transaction, which on SQLite would block other studies' answers.
    image_repair.require_intact_images(study, progress)
    with locking.lock_study(study) as current:
        result = validate_study(current)
        if result.errors:
            raise StudyError(f"'{study.slug}' cannot open yet. {' '.join(result.errors)}")
        study.state = Study.State.OPEN
        study.opened_at = current.opened_at or timezone.now()
        study.catch_trials = current.catch_trial_count
        study.save(update_fields=["state", "opened_at", "catch_trials"])
    return result.warnings


def close_study(study: Study) -> None:
    """Stop enrolment. Enrolled participants can still finish and be paid."""
    opened_study = Study.objects.filter(pk=study.pk).exclude(opened_at=None)
    if not opened_study.update(state=Study.State.CLOSED):
        raise StudyError(f"'{study.slug}' was never opened.")
    study.state = Study.State.CLOSED
