"""Taking jobs through their states without running an attack."""

from datetime import timedelta

from django.utils import timezone

from attacks.images import encode_png
from attacks.results import Result
from study.generation.pairs import queue_missing_pairs
from study.generation.results import store_pairs
from study.jobs import leases
from study.models import Job
from tests.factories import make_study
from tests.photos import make_photo

ONE_HOUR_AGO = timezone.now() - timedelta(hours=1)
RESULT = Result(
    png=encode_png(make_photo(0).pixels),
    label=1,
    target=2,
    prediction=2,
    confidence=9.0,
    real_prediction=1,
    real_confidence=-9.0,
    ssim=0.9,
    l2=100.0,
    linf=10,
    seconds=1.0,
    details={"solver": "fast"},
)


def make_queued_study(photo_count=6, setting_count=1):
    """Return a draft whose pairs are queued: by default, a job of 4 photos and a job of 2."""
    study = make_study(photo_count, setting_count, opened=False, with_pairs=False, test_drives=0)
    assert queue_missing_pairs(study) == photo_count * setting_count
    return study


def claim_first_job(worker_name="first"):
    return leases.claim_job(Job.objects.earliest("pk").pk, worker_name)


def finish_job(job, result=RESULT):
    store_pairs(job, dict.fromkeys(job.photos.all(), result), {"seed": 0})
