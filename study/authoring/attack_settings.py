"""Adding, changing and deleting a study's attack settings."""

from dataclasses import dataclass, field

from django.db.models import Q, QuerySet

from attacks.images import SIZE
from attacks.specs import SUPPLIED, SettingSpec
from attacks.specs.paper import build_paper_settings
from study.authoring import locking
from study.errors import StudyError
from study.jobs import queue
from study.models import Job, Pair, Setting, Study
from study.storage import image_cleanup

DISCARD_PAIRS_HINT = "in the admin or with 'loadstudy FILE --discard-pairs'"


@dataclass
class SuppliedImages:
    """New values for the `Setting` fields of the same names."""

    supplied: dict[str, str] = field(default_factory=dict)
    supplied_real: dict[str, str] = field(default_factory=dict)
    width: int = SIZE
    height: int = SIZE
    skipped_photos: list[str] = field(default_factory=list)
    allow_misaligned: bool = False

    def has_changed_images(self, setting: Setting) -> bool:
        """Return whether a photo that has an image in `setting` would get other images, or none."""
        return any(
            self.supplied.get(photo.name) != setting.supplied[photo.name]
            or self.supplied_real.get(photo.name, photo.image) != setting.get_real_digest(photo)
            for photo in setting.study.photos.all()
            if photo.name in setting.supplied
        )


def get_locked_settings(study: Study) -> QuerySet[Setting]:
    """Return the settings whose parameters cannot change, because they have pairs or jobs."""
    with_pairs = Pair.objects.filter(setting__study=study).values("setting")
    with_jobs = Job.objects.filter(setting__study=study, state__in=Job.ACTIVE_STATES).values(
        "setting"
    )
    return study.settings.filter(Q(pk__in=with_pairs) | Q(pk__in=with_jobs))


def save_setting(
    study: Study,
    spec: SettingSpec,
    label: str = "",
    setting: Setting | None = None,
    images: SuppliedImages | None = None,
) -> Setting:
    """Update `setting`, or add one if it is None. An empty `label` stands for the spec's name."""
    label = label.strip() or spec.name
    with locking.lock_draft_study(study):
        setting = setting or Setting(study=study)
        if study.settings.filter(label__iexact=label).exclude(pk=setting.pk).exists():
            raise StudyError(f"Two settings are labelled '{label}'. Give each its own label.")
        if setting.pk and (setting.spec != spec or images):
            is_changed = setting.spec != spec or (images and images.has_changed_images(setting))
            if is_changed and get_locked_settings(study).contains(setting):
                raise StudyError(
                    f"'{setting.label}' already has pairs made with other parameters or images. "
                    f"Add a setting with a new label, or discard its pairs, {DISCARD_PAIRS_HINT}."
                )
            queue.dismiss_failed_jobs(study, Q(setting=setting))
        values = {"name": spec.name, "label": label, "options": spec.dump_options()}
        values |= vars(images) if images else {}
        for name, value in values.items():
            setattr(setting, name, value)
        require_targets(setting)
        setting.save(update_fields=list(values) if setting.pk else None)
    return setting


def upsert_setting(
    study: Study, spec: SettingSpec, label: str, images: SuppliedImages | None = None
) -> None:
    save_setting(study, spec, label, study.settings.filter(label=label).first(), images)


def require_targets(setting: Setting) -> None:
    """Reject targeted supplied images without targets: a random target would be the wrong class."""
    if setting.name != SUPPLIED or setting.measurement_spec.goal != "targeted":
        return
    untargeted = setting.study.photos.filter(target=None).order_by("name")
    if names := [photo.name for photo in untargeted if photo.name in setting.supplied]:
        raise StudyError(
            f"'{setting}' is targeted, so the label file must give every photo's target, "
            f"but {len(names):,} have none, such as {names[0]}."
        )


def add_paper_settings(study: Study, checkpoint: str, robust_model: str) -> None:
    """Add the paper's settings that are missing, and update those that have no pairs yet.

    The paper had no catch trials, so an automatic `catch_trials` becomes 0.
    """
    with locking.lock_draft_study(study):
        Study.objects.filter(pk=study.pk, catch_trials=None).update(catch_trials=0)
        for label, spec in build_paper_settings(checkpoint, robust_model).items():
            upsert_setting(study, spec, label)


def discard_pairs(study: Study, settings: QuerySet[Setting]) -> None:
    with locking.lock_draft_study(study), image_cleanup.delete_unused_images(study):
        queue.cancel_jobs(settings)
        queue.dismiss_failed_jobs(study, Q(setting__in=settings))
        locking.delete_test_participants(study)
        Pair.objects.filter(setting__in=settings).delete()


def delete_settings(study: Study, settings: QuerySet[Setting]) -> None:
    with locking.lock_draft_study(study), image_cleanup.delete_unused_images(study):
        discard_pairs(study, settings)
        settings.delete()


def set_pair_left_out(study: Study, pair_id: int, left_out: bool) -> None:
    with locking.lock_draft_study(study):
        Pair.objects.filter(setting__study=study, pk=pair_id).update(left_out=left_out)
