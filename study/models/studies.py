from typing import Any

from django.conf import settings as django_settings
from django.core.validators import MaxValueValidator, MinValueValidator, URLValidator
from django.db import models

from study import protocols
from study.analysis.options import RULES, Options
from study.option_ranges import OPTION_RANGES

# A participant who clicks at random passes four catch trials once in 16 times.
MAX_AUTOMATIC_CATCH_TRIALS = 4
# Automatic catch trials never leave fewer photos than this for main trials.
MIN_MAIN_PHOTOS = 20


def _get_range_arguments(name: str) -> dict[str, Any]:
    default, minimum, maximum = OPTION_RANGES[name]
    validators = [MinValueValidator(minimum), MaxValueValidator(maximum)]
    return {"validators": validators} | ({} if default is None else {"default": default})


def _build_integer_field(name: str, help_text: str) -> models.IntegerField:
    return models.IntegerField(help_text=help_text, **_get_range_arguments(name))


def _build_url_field(help_text: str) -> models.CharField:
    validator = URLValidator(schemes=["http", "https"])
    return models.CharField(max_length=500, blank=True, validators=[validator], help_text=help_text)


class Study(models.Model):
    class State(models.TextChoices):
        DRAFT = "draft"
        OPEN = "open"
        CLOSED = "closed"

    class Design(models.TextChoices):
        ONE_SETTING = "one-setting", "One setting for each participant"
        MIXED = "mixed", "A mix of settings for each participant"

    class Recruiter(models.TextChoices):
        LINK = "link", "Open link"
        PROLIFIC = "prolific", "Prolific"
        CONNECT = "connect", "CloudResearch Connect"
        SONA = "sona", "SONA"

    # Secret, because they let anyone claim payment or credit. Exports omit them.
    EXIT_OPTIONS = (
        "completed_code",
        "completed_url",
        "screened_out_code",
        "screened_out_url",
        "stopped_code",
        "stopped_url",
    )
    # These cannot affect the answers, so they may change after the study has opened.
    UNFROZEN_OPTIONS = ("title", *EXIT_OPTIONS)
    # The options of the admin's form and of the study file, by topic.
    OPTIONS = {
        "Design": [
            "design",
            "exposure_ms",
            "test_drives",
            "pairs_per_participant",
            "ratings_per_pair",
            "early_answers",
            "display_px",
            "break_every",
            "seed",
        ],
        "Quality checks": [
            "catch_trials",
            "catch_misses_allowed",
            "same_side_percent",
            "interruptions_allowed",
            "colour_check",
        ],
        "Recruiting": ["recruiter", *EXIT_OPTIONS],
        "Analysis": ["outlier_rule", "outlier_threshold", "equivalence_margin", "baseline"],
    }

    title = models.CharField(max_length=200, help_text="Participants see it.")
    slug = models.SlugField(unique=True, help_text="The participants' link ends in /s/SLUG/.")
    state = models.CharField(max_length=10, choices=State, default=State.DRAFT, editable=False)
    opened_at = models.DateTimeField(null=True, editable=False)
    researchers = models.ManyToManyField(
        django_settings.AUTH_USER_MODEL,
        blank=True,
        related_name="studies",
        limit_choices_to={"is_staff": True},
        help_text="Who may see and change this study, besides superusers.",
    )

    design = models.CharField(
        max_length=20,
        choices=Design,
        default=Design.ONE_SETTING,
        help_text="The paper gave each participant one setting. Mixing needs far fewer answers.",
    )
    exposure_ms = _build_integer_field(
        "exposure_ms", "How long each pair is shown, in milliseconds."
    )
    test_drives = _build_integer_field(
        "test_drives", "Practice trials with feedback, on photos set aside for them."
    )
    pairs_per_participant = _build_integer_field(
        "pairs_per_participant", "Main trials; fewer if the photos run out."
    )
    ratings_per_pair = _build_integer_field(
        "ratings_per_pair", "The study is full once every pair has this many."
    )
    early_answers = models.BooleanField(
        default=False, help_text="Take an answer while the images are still shown."
    )
    display_px = _build_integer_field(
        "display_px", "The wanted width of each image, in CSS pixels."
    )
    break_every = _build_integer_field(
        "break_every", "Offer a break after this many trials; 0 for none."
    )
    seed = _build_integer_field("seed", "Draws the targets that the label file leaves out.")

    catch_trials = models.IntegerField(
        null=True,
        blank=True,
        help_text="Trials with an obviously altered image, on photos set aside for them. "
        f"Left empty: {MAX_AUTOMATIC_CATCH_TRIALS}, or fewer if that would leave under "
        f"{MIN_MAIN_PHOTOS} photos for main trials.",
        **_get_range_arguments("catch_trials"),
    )
    catch_misses_allowed = _build_integer_field(
        "catch_misses_allowed", "Missing more catch trials excludes a participant."
    )
    same_side_percent = _build_integer_field(
        "same_side_percent",
        "Choosing one side more often, of 20 or more trials, excludes a participant.",
    )
    interruptions_allowed = _build_integer_field(
        "interruptions_allowed", "Interrupting more main or catch trials excludes a participant."
    )
    colour_check = models.BooleanField(
        default=False, help_text="Screen out people who cannot read red-green plates."
    )

    recruiter = models.CharField(
        max_length=20,
        choices=Recruiter,
        default=Recruiter.LINK,
        help_text="Decides which parameter of the link identifies a participant.",
    )
    completed_code = models.CharField(
        max_length=100,
        blank=True,
        help_text="Left empty, each participant of an open link gets their own code.",
    )
    completed_url = _build_url_field("Where people go when done. Prolific's follows from the code.")
    screened_out_code = models.CharField(
        max_length=100, blank=True, help_text="For a small screen, colour vision or a barred id."
    )
    screened_out_url = _build_url_field("Where people go when screened out.")
    stopped_code = models.CharField(
        max_length=100, blank=True, help_text="For no consent, withdrawal, or a full study."
    )
    stopped_url = _build_url_field("Where people go when they stop, or cannot start.")
    barred_studies = models.ManyToManyField(
        "self",
        symmetrical=False,
        blank=True,
        help_text="People who took part in these studies may not take part in this one.",
    )

    outlier_rule = models.CharField(
        max_length=20,
        choices=[(rule, rule) for rule in RULES],
        default=Options.rule,
        help_text="Which raters the filtered rates leave out. Unfiltered rates are always shown.",
    )
    outlier_threshold = models.FloatField(
        help_text="How far an outlier stands, in standard deviations.",
        **_get_range_arguments("outlier_threshold"),
    )
    equivalence_margin = _build_integer_field(
        "equivalence_margin", "A rate within this many points of 50% is indistinguishable."
    )
    baseline = models.CharField(
        max_length=100,
        blank=True,
        help_text="The label of the setting that the others are compared with; "
        "empty for all pairs.",
    )

    texts = models.JSONField(default=dict, blank=True, editable=False)

    class Meta:
        verbose_name_plural = "studies"

    def __str__(self) -> str:
        return self.title

    @property
    def frozen(self) -> bool:
        return self.state != self.State.DRAFT

    @property
    def catch_trial_count(self) -> int:
        """`catch_trials`, or its automatic value, which opening the study stores."""
        if self.catch_trials is not None:
            return self.catch_trials
        spare_count = self.photos.count() - self.test_drives - MIN_MAIN_PHOTOS
        return max(0, min(spare_count, MAX_AUTOMATIC_CATCH_TRIALS))

    @classmethod
    def list_option_names(cls) -> list[str]:
        return [name for names in cls.OPTIONS.values() for name in names]

    def get_protocol(self) -> protocols.Protocol:
        return protocols.get_protocol()

    def get_analysis_options(self) -> Options:
        return Options(
            self.outlier_rule, self.outlier_threshold, self.equivalence_margin, self.baseline
        )
