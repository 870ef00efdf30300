from typing import Any, Self

from django.db import models
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from attacks.images import SIZE
from attacks.metrics import CORE_METRIC_NAMES, METRICS
from attacks.specs import SUPPLIED, MeasurementSpec, SettingSpec, parse_setting
from study.models.studies import Study


def _build_digest_field() -> models.CharField:
    """Return a field for the SHA-256 of a stored PNG, which is also its file name."""
    return models.CharField(max_length=64, editable=False, db_index=True)


class Photo(models.Model):
    MAX_NAME_LENGTH = 500

    study = models.ForeignKey(Study, models.CASCADE, related_name="photos")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    image = _build_digest_field()
    # The digest of the same crop without its colour profile applied, or "" if that equals `image`.
    # It is the real image of supplied images that were made from the file's raw pixel values.
    unconverted_image = models.CharField(max_length=64, editable=False, default="")
    label = models.SmallIntegerField(null=True, blank=True)
    target = models.SmallIntegerField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "name"], name="one_photo_for_a_name"),
            models.UniqueConstraint(fields=["study", "image"], name="no_photo_twice"),
        ]

    def __str__(self) -> str:
        return self.name


class CalibrationPhoto(models.Model):
    """Never shown or attacked: used only for D²B's statistics and the defences' thresholds."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="calibration_photos")
    image = _build_digest_field()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "image"], name="no_calibration_photo_twice")
        ]

    def __str__(self) -> str:
        return self.image


class Setting(models.Model):
    # These grow with the number of photos, so queries for lists of settings defer them.
    DEFERRED_FIELDS = ("supplied", "supplied_real", "calibrated_on")

    study = models.ForeignKey(Study, models.CASCADE, related_name="settings")
    name = models.CharField(max_length=50)
    label = models.CharField(max_length=100)
    # Defaults are stored too, so that a later release cannot change a stored setting.
    options = models.JSONField(default=dict)
    # The digests of supplied adversarial images, by photo name.
    supplied = models.JSONField(default=dict)
    # The digests of the real images that were supplied with them, if any, by photo name.
    supplied_real = models.JSONField(default=dict)
    # The names of the photos that have no supplied image, and get no pair in this setting.
    skipped_photos = models.JSONField(default=list)
    # Whether supplied images were accepted although they are not aligned with their real images.
    allow_misaligned = models.BooleanField(default=False)
    width = models.SmallIntegerField(default=SIZE)
    height = models.SmallIntegerField(default=SIZE)
    # Both are fixed once a pair exists: adding photos must not mix two bounds in one setting.
    calibrated_on = models.JSONField(default=dict)
    calibration = models.JSONField(null=True)

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["study", "label"], name="one_setting_for_a_label")
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def spec(self) -> SettingSpec:
        if self.name == SUPPLIED:
            return self.measurement_spec
        return parse_setting(self.name, **self.options)

    @property
    def measurement_spec(self) -> MeasurementSpec:
        """The classifier and the goal, which need no plug-in to read."""
        keys = self.options.keys() & MeasurementSpec.model_fields
        return MeasurementSpec(**{key: self.options[key] for key in keys})

    def get_real_digest(self, photo: Photo) -> str:
        return str(self.supplied_real.get(photo.name, photo.image))


class PairQuerySet(models.QuerySet["Pair"]):
    def with_metrics(self) -> Self:
        """Annotate each metric that has no column, so that `values` accepts all of METRICS."""
        names = [name for name in METRICS if name not in CORE_METRIC_NAMES]
        return self.annotate(**{name: Pair.select_metric(name) for name in names})


class Pair(models.Model):
    setting = models.ForeignKey(Setting, models.CASCADE, related_name="pairs")
    photo = models.ForeignKey(Photo, models.CASCADE, related_name="pairs")
    image = _build_digest_field()
    # The photo's digest, unless a real image was supplied with the setting.
    real_image = _build_digest_field()
    label = models.SmallIntegerField()
    target = models.SmallIntegerField(null=True)
    prediction = models.SmallIntegerField()
    confidence = models.FloatField()
    success = models.BooleanField()
    real_prediction = models.SmallIntegerField()
    already_fooled = models.BooleanField()
    ssim = models.FloatField("SSIM")
    l2 = models.FloatField("ℓ2")
    linf = models.SmallIntegerField("ℓ∞")
    # The other metrics of the registry, by name. A pair lacks those that were added after it.
    extra_metrics = models.JSONField(default=dict)
    seconds = models.FloatField()
    bound_use = models.FloatField(null=True)
    provenance = models.JSONField()
    # Set by the researcher in a draft. The pair is then never shown, and the report counts it.
    left_out = models.BooleanField(default=False)

    objects = PairQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["setting", "photo"], name="each_pair_once")]
        # Quotas list every pair of a study, and this index spares them reading the provenance.
        indexes = [models.Index(fields=["setting", "left_out", "photo"], name="pairs_to_assign")]

    def __str__(self) -> str:
        return f"{self.photo} under {self.setting}"

    @property
    def metrics(self) -> dict[str, float | None]:
        values = self.extra_metrics | {name: getattr(self, name) for name in CORE_METRIC_NAMES}
        return {name: values.get(name) for name in METRICS}

    @staticmethod
    def select_metric(name: str) -> Any:
        """Return the query expression for the metric `name`, wherever it is stored."""
        if name in CORE_METRIC_NAMES:
            return models.F(name)
        return Cast(KT(f"extra_metrics__{name}"), models.FloatField())


class Evaluation(models.Model):
    """One pair under a defence, or on another classifier."""

    pair = models.ForeignKey(Pair, models.CASCADE, related_name="evaluations", db_index=False)
    defence = models.CharField(max_length=120)
    success = models.BooleanField()
    already_fooled = models.BooleanField()
    flagged = models.BooleanField(null=True)
    real_flagged = models.BooleanField(null=True)
    # For a detector, the fingerprint of its threshold photos, so that two sets are never pooled.
    calibrated_on = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["pair", "defence"], name="each_evaluation_once")
        ]

    def __str__(self) -> str:
        return f"{self.pair} against {self.defence}"
