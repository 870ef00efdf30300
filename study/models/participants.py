from django.db import models
from django.utils import timezone
from django.utils.crypto import get_random_string

from study.models.pairs import Pair, Photo, Setting
from study.models.studies import Study
from study.protocols import get_protocol
from study.protocols.recorded_fields import RECORDED_COLUMNS

ARRANGEMENT_CHOICES = {value: value.title() for value in get_protocol().arrangements}
ANSWER_CHOICES = {value: value.title() for value in get_protocol().answers}
NUMBER_FIELD_CLASSES: dict[type, type] = {int: models.IntegerField, float: models.FloatField}


def new_code() -> str:
    """Return a random code without look-alike characters. The first migration imports this name."""
    return get_random_string(10, "ACDEFHJKMNPRTUVWXY3479")


class Participant(models.Model):
    class Kind(models.TextChoices):
        REAL = "real"
        PREVIEW = "preview"
        SIMULATED = "simulated"

    class State(models.TextChoices):
        ACTIVE = "active"
        # Inactive for so long that their reservations expired. They may still return and finish.
        LAPSED = "lapsed"
        FINISHED = "finished"
        SCREENED_OUT = "screened out"
        WITHDRAWN = "withdrawn"

    study = models.ForeignKey(Study, models.CASCADE, related_name="participants")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.REAL)
    state = models.CharField(max_length=15, choices=State, default=State.ACTIVE)
    # A keyed hash of their id, which outlives withdrawal so that one id still takes part once.
    identity = models.CharField(max_length=64, db_index=True)
    recruiter_id = models.CharField(max_length=200, blank=True)
    recruiter_parameters = models.JSONField(default=dict)
    # Replaces `recruiter_id` when a finisher withdraws, so that they can still be paid.
    encrypted_recruiter_id = models.TextField(blank=True)
    # SHA-256 of the random secret that the enrolling browser must present to withdraw the run.
    withdrawal_digest = models.CharField(max_length=64, blank=True)
    # The family and major version of each browser that took trials, separated by "; ".
    browser = models.CharField(max_length=200, blank=True)
    code = models.CharField(max_length=10, default=new_code)
    # The study's `completed_code` when they finished. If it is empty, `code` took its role.
    completion_code = models.CharField(max_length=100, blank=True)
    # They returned their submission at the recruiting service, so they neither count nor are paid.
    is_returned = models.BooleanField(default=False)
    setting = models.ForeignKey(Setting, models.CASCADE, null=True)
    consent_text = models.TextField(blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    # A quality check that they failed. It keeps them out of the analysis, not from being paid.
    failed_check = models.CharField(max_length=50, blank=True)

    # The page load to which the next trials are issued; empty once it has closed the run.
    visit = models.CharField(max_length=64, blank=True)
    # When another page load first asked to replace `visit`.
    handover_requested_at = models.DateTimeField(null=True)
    trials_planned = models.IntegerField(default=0)
    trials_shown = models.IntegerField(default=0)
    trials_done = models.IntegerField(default=0)
    trials_answered = models.IntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "kind", "identity"], name="take_part_once")
        ]

    def __str__(self) -> str:
        return self.pseudonym

    @property
    def pseudonym(self) -> str:
        return f"p{self.pk}"


class Trial(models.Model):
    class Kind(models.TextChoices):
        TEST_DRIVE = "test drive"
        MAIN = "main"
        CATCH = "catch"

    participant = models.ForeignKey(
        Participant, models.CASCADE, related_name="trials", db_index=False
    )
    # From 0, in the order shown.
    position = models.IntegerField()
    kind = models.CharField(max_length=10, choices=Kind)
    photo = models.ForeignKey(Photo, models.CASCADE, related_name="trials")
    pair = models.ForeignKey(Pair, models.CASCADE, null=True, related_name="trials")
    adversarial_side = models.CharField(max_length=5, choices=ARRANGEMENT_CHOICES)

    # A trial that is done has either an answer or the cause of its interruption.
    chosen_side = models.CharField(max_length=5, choices=ANSWER_CHOICES, blank=True)
    interruption = models.CharField(max_length=10, blank=True)
    # For a trial that was abandoned in a handover: the only page load that may still answer it.
    visit = models.CharField(max_length=64, blank=True, db_default="")
    stored_at = models.DateTimeField(null=True)
    # A column for each measurement that the browser reports, such as `exposure_ms`.
    vars().update(
        (name, NUMBER_FIELD_CLASSES[value_type](null=True))
        for name, (value_type, _) in RECORDED_COLUMNS.items()
        if value_type in NUMBER_FIELD_CLASSES
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["participant", "position"], name="one_trial_a_position"
            ),
            # An interrupted catch trial reuses its photo if the study has no unseen one.
            models.UniqueConstraint(
                fields=["participant", "photo"],
                condition=~models.Q(kind="catch"),
                name="no_second_look",
            ),
        ]

    def __str__(self) -> str:
        return f"Trial {self.position} of {self.participant}"


class ScreenOut(models.Model):
    """A participant who was rejected before enrolment, and so has no run."""

    class Reason(models.TextChoices):
        WINDOW = "window too small"
        BARRED = "barred id"

    study = models.ForeignKey(Study, models.CASCADE, related_name="screen_outs", db_index=False)
    # As in Participant. It keeps a reload from counting twice.
    identity = models.CharField(max_length=64)
    reason = models.CharField(max_length=20, choices=Reason)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "identity"], name="one_screen_out_an_identity")
        ]

    def __str__(self) -> str:
        return self.reason


class Withdrawal(models.Model):
    """The `code` of a withdrawn run. It outlives the study, for a restore to erase it again."""

    code = models.CharField(max_length=10, primary_key=True)

    def __str__(self) -> str:
        return self.code


class Tally(models.Model):
    """Counts of a pair's trials for one kind of participant. `trials.quotas` maintains them."""

    pair = models.ForeignKey(Pair, models.CASCADE, related_name="tallies", db_index=False)
    kind = models.CharField(max_length=10, choices=Participant.Kind)
    usable = models.IntegerField()
    # Usable, or reserved by an active participant; and how many have the first arrangement.
    held = models.IntegerField()
    held_on_left = models.IntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pair", "kind"], name="one_tally_a_kind")]

    def __str__(self) -> str:
        return f"{self.usable} usable of {self.held}"
