"""Detecting labels that are numbered in another class order than the classifier's."""

from django.db.models import Count, F, Q

from study.models import Setting, Study

# Adversarially trained ImageNet classifiers reach 35% or more; another class order gives 0.1%.
MIN_ACCURACY = 0.25
MIN_LABELLED_COUNT = 2


def format_accuracy_warning(label: str, correct_count: int, labelled_count: int) -> str:
    """Return a warning about the setting `label`, or "" if the top-1 accuracy is plausible."""
    if labelled_count < MIN_LABELLED_COUNT or correct_count >= MIN_ACCURACY * labelled_count:
        return ""
    return (
        f"The classifier of '{label}' predicts the label of only {correct_count} of "
        f"{labelled_count} labelled photos, so attack success is measured against the wrong "
        "classes if the labels use another class order. Number them from 0 in the order of "
        "ImageNet's sorted WordNet ids, or give WordNet ids."
    )


def list_accuracy_warnings(study: Study) -> list[str]:
    """Return one warning for each classifier that disagrees with most of the labels."""
    settings = study.settings.defer(*Setting.DEFERRED_FIELDS).annotate(
        correct_count=Count("pairs", filter=Q(pairs__real_prediction=F("pairs__photo__label"))),
        labelled_count=Count("pairs__photo__label"),
    )
    warnings_by_classifier: dict[tuple[str, str], str] = {}
    for row in settings.order_by("pk"):
        if warning := format_accuracy_warning(row.label, row.correct_count, row.labelled_count):
            spec = row.measurement_spec
            warnings_by_classifier.setdefault((spec.model, spec.checkpoint), warning)
    return list(warnings_by_classifier.values())
