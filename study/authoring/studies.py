"""Validating and saving a study's options, and cloning and deleting a study."""

from collections.abc import Collection
from itertools import count
from typing import Any

from django import forms
from django.db.models import QuerySet

from study.authoring import attack_settings, locking
from study.authoring.exit_options import find_exit_edit_errors
from study.errors import StudyError
from study.models import Evaluation, Pair, Participant, Study
from study.storage import erasure, image_cleanup
from study.storage.transactions import open_write_transaction


class StudyForm(forms.ModelForm):
    """Validates a study's options, both from the admin and from a study file."""

    class Meta:
        model = Study
        fields = ["title", "slug", *Study.list_option_names()]

    def clean(self) -> dict[str, Any] | None:
        values = self.cleaned_data
        is_mixed = values.get("design") == Study.Design.MIXED
        if is_mixed and values.get("outlier_rule") == "within-setting":
            self.add_error("outlier_rule", "This rule needs one setting for each participant.")
        has_new_seed = self.instance.pk and "seed" in self.changed_data
        if has_new_seed and attack_settings.get_locked_settings(self.instance).exists():
            self.add_error("seed", "Pairs were made with the old seed. Discard them first.")
        if self.instance.frozen and not self.errors.keys() & {"completed_code", "completed_url"}:
            for name, error in find_exit_edit_errors(self.instance, values).items():
                self.add_error(name, error)
        return super().clean()


def save_options(study: Study, changed_names: Collection[str]) -> None:
    """Save `study`, which was read under its lock. `changed_names` are its edited options."""
    study.save()
    if not {"test_drives", "catch_trials"}.isdisjoint(changed_names):
        # Test participants' main trials may be on photos that are now reserved.
        locking.delete_test_participants(study)


def delete_study(study: Study, confirmed_slug: str = "") -> None:
    """Delete `study` with all its rows, and the images that no other study references.

    If it has real participants, `confirmed_slug` must equal its slug.
    """
    with locking.lock_study(study) as current, image_cleanup.delete_unused_images(study):
        if current.state == Study.State.OPEN:
            raise StudyError(f"'{current.slug}' is open. Close it before deleting it.")
        has_participants = study.participants.filter(kind=Participant.Kind.REAL).exists()
        if has_participants and confirmed_slug != current.slug:
            raise StudyError(f"Nothing was deleted. To confirm, type the slug '{current.slug}'.")
        study.delete()
        if has_participants:
            erasure.purge_after_commit()


@image_cleanup.protect_images()
@open_write_transaction()
def clone_study(study: Study) -> Study:
    """Return a draft with the same design, photos and pairs, and its new slug as its title.

    Participants, completion codes and exit URLs are not copied.
    """
    slugs = (f"{study.slug[:44]}-{suffix}" for suffix in count(2))
    slug = next(slug for slug in slugs if not Study.objects.filter(slug=slug).exists())
    names = [name for name in Study.list_option_names() if name not in Study.UNFROZEN_OPTIONS]
    options = {name: getattr(study, name) for name in names}
    clone = Study.objects.create(slug=slug, title=slug, texts=study.texts, **options)
    clone.researchers.set(study.researchers.all())
    clone.barred_studies.set(study.barred_studies.all())
    study_ids = {study.pk: clone.pk}
    _copy_rows(study.calibration_photos.all(), study_id=study_ids)
    photo_ids = _copy_rows(study.photos.all(), study_id=study_ids)
    setting_ids = _copy_rows(study.settings.all(), study_id=study_ids)
    for setting_id in setting_ids:
        pairs = Pair.objects.filter(setting=setting_id)
        pair_ids = _copy_rows(pairs, setting_id=setting_ids, photo_id=photo_ids)
        _copy_rows(Evaluation.objects.filter(pair__setting=setting_id), pair_id=pair_ids)
    return clone


def _copy_rows(rows: QuerySet[Any], **id_maps: dict[int, int]) -> dict[int, int]:
    """Insert copies of `rows`, mapping each foreign key in `id_maps`. Return new ids by old id."""
    rows_by_old_id = {row.pk: row for row in rows}
    for row in rows_by_old_id.values():
        row.pk = None
        for name, new_ids in id_maps.items():
            setattr(row, name, new_ids[getattr(row, name)])
    rows.model.objects.bulk_create(rows_by_old_id.values())
    return {old_id: row.pk for old_id, row in rows_by_old_id.items()}
