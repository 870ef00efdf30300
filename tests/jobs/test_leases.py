import pytest

from study.generation.pairs import get_generation_status
from study.jobs import leases, workers
from study.models import Job, Pair, Participant
from study.worker.handlers import HANDLERS
from study.worker.heartbeat import Lease
from tests.jobs.helpers import ONE_HOUR_AGO, claim_first_job, finish_job, make_queued_study


@pytest.fixture
def study():
    return make_queued_study()


def expire_leases():
    Job.objects.update(lease_until=ONE_HOUR_AGO)
    leases.requeue_expired_jobs()


def get_job_sizes():
    return [(job.state, job.photos.count()) for job in Job.objects.order_by("pk")]


def test_every_job_kind_has_a_handler():
    assert set(HANDLERS) == set(Job.Kind)


def test_job_is_claimed_only_once(study):
    assert claim_first_job().worker == "first"
    assert claim_first_job("second") is None


def test_replaced_worker_can_neither_renew_nor_finish(study):
    expired_job = claim_first_job()
    expire_leases()
    expire_leases()
    replacement_job = claim_first_job("second")
    assert (replacement_job.failures, replacement_job.in_grace_period) == (1, False)
    assert not leases.renew_lease(expired_job)
    finish_job(expired_job)
    assert Pair.objects.count() == 0
    finish_job(replacement_job)
    finish_job(replacement_job)
    assert Pair.objects.count() == 4


def test_expired_lease_can_be_renewed_during_the_grace_period(study):
    job = claim_first_job()
    for _ in range(3):
        expire_leases()
        assert get_generation_status(study)[0].stage == "The worker is silent"
        assert leases.renew_lease(job, stage="Attacking")
        assert get_generation_status(study)[0].stage == "Attacking"
    assert Job.objects.get(pk=job.pk).failures == 0


def test_grace_period_does_not_depend_on_the_stage_text(study):
    job = claim_first_job()
    leases.renew_lease(job, stage="The worker is silent")
    expire_leases()
    assert leases.renew_lease(job)


def test_only_a_pausable_lease_blocks_during_an_enrolment_burst(study):
    job = claim_first_job()

    def can_run(lease):
        lease.renew()
        return lease.may_run.is_set()

    pausable_lease = Lease(job, is_pausable=True)
    assert can_run(pausable_lease)
    Participant.objects.bulk_create(Participant(study=study, identity=index) for index in range(25))
    assert not can_run(pausable_lease)
    assert can_run(Lease(job))
    Participant.objects.update(started_at=ONE_HOUR_AGO)
    assert can_run(pausable_lease)


def test_job_fails_after_three_failures_and_a_clean_stop_is_not_counted(study):
    for crashed in (True, False, False, True):
        assert claim_first_job()
        workers.unregister_worker("first", crashed)
    leases.retry_jobs(leases.filter_owned_job(claim_first_job()), "It broke.")
    assert claim_first_job() is None
    assert get_generation_status(study)[0].error == "Given up after 3 attempts. It broke."


def test_fail_job_group_fails_the_queued_jobs_of_the_setting(study):
    leases.fail_job_group(claim_first_job(), "No such model.")
    assert get_job_sizes() == [("failed", 4), ("failed", 2)]


def test_resize_job_absorbs_queued_jobs_of_the_same_setting():
    study = make_queued_study(photo_count=14, setting_count=2)
    other_setting = [("queued", size) for size in (4, 4, 4, 2)]
    job = claim_first_job()
    leases.resize_job(job, 11)
    assert get_job_sizes() == [("running", 8), ("queued", 4), ("queued", 2), *other_setting]
    leases.resize_job(job, 128)
    assert get_job_sizes() == [("running", 14), *other_setting]
    finish_job(job)
    statuses = get_generation_status(study)
    assert [status.generated_count for status in statuses] == [14, 0]
    assert [status.pending_count for status in statuses] == [0, 14]


@pytest.mark.parametrize(("kind", "defence"), [("generate", ""), ("evaluate", "jpeg")])
def test_resize_job_requeues_the_surplus_of_a_gpu_job(study, kind, defence):
    Job.objects.update(kind=kind, defence=defence)
    leases.resize_job(claim_first_job("gpu"), 128)
    workers.unregister_worker("gpu")
    leases.resize_job(claim_first_job("cpu"), 4)
    assert get_job_sizes() == [("running", 4), ("queued", 2)]
    assert set(Job.objects.values_list("kind", "defence")) == {(kind, defence)}
    assert study.photos.filter(jobs__isnull=False).distinct().count() == 6


@pytest.mark.parametrize(
    "changes", [{"state": "running"}, {"failures": 1}, {"defence": "jpeg"}, {"kind": "evaluate"}]
)
def test_resize_job_absorbs_no_running_failed_or_unrelated_job(study, changes):
    job = claim_first_job()
    Job.objects.exclude(pk=job.pk).update(**changes)
    leases.resize_job(job, 128)
    assert job.photos.count() == 4


def test_replaced_worker_cannot_resize_its_job(study):
    job = claim_first_job()
    workers.unregister_worker("first")
    leases.resize_job(job, 128)
    assert get_job_sizes() == [("queued", 4), ("queued", 2)]
