from django.db import models

from study.models.pairs import Photo, Setting


class Job(models.Model):
    """A unit of work for a worker: one setting on a few photos."""

    class Kind(models.TextChoices):
        """Each has a function in `study.worker.handlers.HANDLERS`."""

        GENERATE = "generate"
        EVALUATE = "evaluate"

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    ACTIVE_STATES = (State.QUEUED, State.RUNNING)

    kind = models.CharField(max_length=10, choices=Kind, default=Kind.GENERATE)
    setting = models.ForeignKey(Setting, models.CASCADE, related_name="jobs")
    photos = models.ManyToManyField(Photo, related_name="jobs")
    # The defence that an EVALUATE job applies.
    defence = models.CharField(max_length=120, blank=True)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    sent_at = models.DateTimeField(null=True)
    # A fencing token: each claim increments it, so a replaced worker can no longer write.
    attempt = models.IntegerField(default=0)
    failures = models.IntegerField(default=0)
    worker = models.CharField(max_length=300, blank=True)
    lease_until = models.DateTimeField(null=True)
    # The lease has expired, and the sweeper has extended `lease_until` for the last time.
    in_grace_period = models.BooleanField(default=False)
    stage = models.CharField(max_length=200, blank=True)
    progress = models.FloatField(default=0)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Job {self.pk}"


class Worker(models.Model):
    """A worker's heartbeat. A busy solo worker answers none of Celery's control commands."""

    name = models.CharField(max_length=300, unique=True)
    device = models.CharField(max_length=200)
    seen_at = models.DateTimeField()
    # The time of ResNet50's forward and backward pass on one photo. None while the worker starts.
    step_seconds = models.FloatField(null=True)

    def __str__(self) -> str:
        return self.name
