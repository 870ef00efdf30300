import csv
import io

import pytest
from django.core.management import call_command

from attacks.specs.defences import parse_defence
from study.authoring import studies
from study.errors import StudyError
from study.generation import evaluations
from study.generation.pairs import get_generation_status
from study.jobs import leases, queue
from study.models import Evaluation, Job, Pair
from study.reports import exports
from study.reports.dataset import load_dataset
from study.reports.study_report import load_report
from study.worker.tasks import run_job
from tests.factories import enrol_participant, make_study, run_jobs, submit_answers
from tests.jobs.helpers import claim_first_job
from tests.photos import SMALL_MODEL

JPEG = parse_defence("jpeg")
SQUEEZING = parse_defence("squeezing")


def create_evaluations(study, defence, calibrated_on="", **field_functions):
    """Evaluate every pair. Each of `field_functions` maps a pair's index to that field's value."""
    pairs = Pair.objects.filter(setting__study=study).order_by("photo__name")
    for index, pair in enumerate(pairs):
        fields = {"success": True, "already_fooled": False}
        fields |= {name: function(index) for name, function in field_functions.items()}
        pair.evaluations.create(defence=defence, calibrated_on=calibrated_on, **fields)


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_worker_evaluates_each_pair_once_per_defence_in_an_open_study():
    study = make_study(photo_count=5)
    study.settings.update(options={"model": SMALL_MODEL})
    defences = [JPEG, parse_defence(f"transfer:{SMALL_MODEL}")]
    assert evaluations.queue_missing_evaluations(study, defences) == 10
    assert evaluations.queue_missing_evaluations(study, defences) == 0
    assert get_generation_status(study)[0].pending_count == 0
    run_jobs()
    assert Evaluation.objects.filter(flagged=None).count() == 5
    assert Evaluation.objects.count() == 10
    assert evaluations.queue_missing_evaluations(study, defences) == 0
    assert evaluations.get_current_evaluations(studies.clone_study(study)).count() == 10


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_worker_rejects_pairs_of_another_checkpoint():
    study = make_study(photo_count=3)
    study.settings.update(options={"model": SMALL_MODEL})
    Pair.objects.update(provenance={"classifier_sha256": "a" * 64})
    evaluations.queue_missing_evaluations(study, [JPEG])
    run_job(Job.objects.get().pk)
    (error,) = queue.get_queue_status(study, Job.Kind.EVALUATE).errors
    assert f"generated with '{'a' * 12}'" in error
    assert not Evaluation.objects.exists()


def test_failed_defence_does_not_fail_other_jobs():
    study = make_study(photo_count=5)
    evaluations.queue_missing_evaluations(study, [parse_defence("transfer:absent"), JPEG])
    leases.fail_job_group(claim_first_job(), "No such model.")
    status = queue.get_queue_status(study, Job.Kind.EVALUATE)
    assert status == queue.QueueStatus(pending_count=5, errors=["No such model."])
    assert get_generation_status(study)[0].error == ""


def test_detector_rejects_too_few_threshold_photos():
    with pytest.raises(StudyError, match="needs 20 real photos"):
        evaluations.queue_missing_evaluations(make_study(photo_count=19), [JPEG, SQUEEZING])
    assert not Job.objects.exists()


def test_evaluations_with_outdated_thresholds_are_dropped_and_queued_again():
    study = make_study(photo_count=20, opened=False)
    (digests,) = evaluations.get_threshold_digests(study).values()
    create_evaluations(study, "squeezing", evaluations.compute_fingerprint(digests))
    assert evaluations.queue_missing_evaluations(study, [SQUEEZING]) == 0
    study.calibration_photos.create(image="0" * 64)
    assert not load_dataset(study).evaluations
    assert evaluations.queue_missing_evaluations(study, [SQUEEZING]) == 20


@pytest.mark.slow
def test_report_includes_defences_and_its_bundle_reproduces_them(tmp_path):
    study = make_study(photo_count=10, test_drives=0)
    submit_answers(enrol_participant(study))
    create_evaluations(
        study,
        "jpeg",
        success=lambda index: index < 4,
        already_fooled=lambda index: index < 2,
        flagged=lambda index: index >= 3,
        real_flagged=lambda index: index == 9,
    )
    files = exports.get_file_renderers(load_report(study))
    (row,) = csv.DictReader(io.StringIO(files["defences.csv"]().decode()))
    rates = [float(row[key]) for key in ("preference", "success", "flagged", "false_alarms")]
    assert rates == [0, 0.25, 0.7, 0.1]
    assert "25% (2 already fooled)" in files["report.html"]().decode()

    digest = Pair.objects.first().real_image
    Pair.objects.update(image=digest, real_image=digest, ssim=1, l2=0, linf=0)
    call_command("report", "pilot", out=tmp_path, bundle=True)
    call_command("reproduce", tmp_path / "bundle.zip", out=tmp_path / "again")
    assert (tmp_path / "again/defences.csv").read_bytes() == files["defences.csv"]()
