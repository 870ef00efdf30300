import math
from dataclasses import replace

import pytest

from attacks.metrics import METRICS
from study.generation.pairs import get_generation_status, queue_missing_pairs
from study.generation.results import get_or_set_calibration
from study.jobs import leases, queue
from study.models import Job, Pair
from study.storage import image_store
from tests.factories import make_study
from tests.jobs.helpers import RESULT, claim_first_job, finish_job, make_queued_study


def test_pair_records_both_digests_in_its_provenance():
    make_queued_study()
    finish_job(claim_first_job())
    pair = Pair.objects.first()
    assert image_store.read_png(pair.image) == RESULT.png
    assert pair.provenance == {
        "seed": 0,
        "solver": "fast",
        "real_sha256": pair.photo.image,
        "adversarial_sha256": pair.image,
    }


def test_calibration_is_fixed_by_the_first_pair():
    study = make_queued_study()
    first_job = claim_first_job()
    assert get_or_set_calibration(first_job, {"epsilon": [0.3]}) == {"epsilon": [0.3]}
    finish_job(first_job)
    queue.cancel_study_jobs(study, Job.Kind.GENERATE)
    study.photos.create(name="later", image="0" * 64)
    queue_missing_pairs(study)
    last_job = leases.claim_job(Job.objects.latest("pk").pk, "second")
    assert len(last_job.setting.calibrated_on["photos"]) == 6
    assert get_or_set_calibration(last_job, {"epsilon": [0.31]}) == {"epsilon": [0.3]}


def test_calibration_is_reset_only_without_pairs_and_active_jobs():
    study = make_queued_study()
    get_or_set_calibration(claim_first_job(), {"epsilon": [0.3]})
    study.photos.create(name="later", image="0" * 64)
    queue_missing_pairs(study)
    assert study.settings.get().calibration == {"epsilon": [0.3]}
    queue.cancel_study_jobs(study, Job.Kind.GENERATE)
    queue_missing_pairs(study)
    setting = study.settings.get()
    assert setting.calibration is None
    assert len(setting.calibrated_on["photos"]) == 7


@pytest.mark.parametrize(("value", "expected_value"), [(31.5, 31.5), (math.inf, None)])
def test_registered_metric_is_stored_and_averaged(monkeypatch, value, expected_value):
    study = make_queued_study()
    finish_job(claim_first_job())
    monkeypatch.setitem(METRICS, "added", replace(METRICS["ssim"], name="added"))
    job = leases.claim_job(Job.objects.latest("pk").pk, "first")
    finish_job(job, replace(RESULT, extra_metrics={"added": value}))

    pairs = Pair.objects.order_by("pk")
    expected_metrics = RESULT.metrics | {"added": expected_value}
    assert pairs.last().metrics.items() >= expected_metrics.items()
    values = list(pairs.with_metrics().values_list("added", flat=True))
    assert values == [None] * 4 + [expected_value] * 2
    (status,) = get_generation_status(study)
    assert {name: status.metrics[name] for name in expected_metrics} == pytest.approx(
        expected_metrics
    )


def test_accuracy_covers_only_labelled_photos():
    study = make_study(photo_count=4, opened=False, test_drives=0)
    assert get_generation_status(study)[0].accuracy is None
    study.photos.filter(name="photo000").update(label=1)
    study.photos.filter(name="photo001").update(label=5)
    assert get_generation_status(study)[0].accuracy == 0.5


def test_success_rate_excludes_already_fooled_photos():
    study = make_study(photo_count=4, opened=False, test_drives=0)
    Pair.objects.filter(photo__name="photo000").update(already_fooled=True)
    Pair.objects.filter(photo__name="photo001").update(success=False)
    (status,) = get_generation_status(study)
    assert status.success_rate == pytest.approx(2 / 3)
    assert status.already_fooled_count == 1
