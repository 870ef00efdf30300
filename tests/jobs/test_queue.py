import sqlite3
from contextlib import closing

import pytest

from study.config.celery import QUEUE, app
from study.generation.pairs import queue_missing_pairs
from study.jobs import broker, leases, queue, workers
from study.models import Job
from tests.jobs.helpers import ONE_HOUR_AGO, claim_first_job, finish_job, make_queued_study


@pytest.fixture
def study():
    return make_queued_study()


@pytest.fixture
def published_job_ids(monkeypatch):
    job_ids = []
    monkeypatch.setattr(broker, "publish_jobs", job_ids.extend)
    return job_ids


def test_only_missing_pairs_are_queued(study):
    assert queue_missing_pairs(study) == 0
    finish_job(claim_first_job())
    queue.cancel_jobs(study.settings.all())
    assert queue_missing_pairs(study) == 2


def test_status_and_cancellation_cover_one_kind(study):
    item = (study.settings.get().pk, study.photos.first().pk)
    assert queue.queue_missing_items(study, Job.Kind.EVALUATE, [item], defence="jpeg") == 1
    leases.renew_lease(claim_first_job(), stage="Attacking", progress=0.5)
    assert queue.get_queue_status(study, Job.Kind.GENERATE) == queue.QueueStatus(
        pending_count=6, running_count=2, stage="Attacking"
    )
    queue.cancel_study_jobs(study, Job.Kind.GENERATE)
    assert queue.get_queue_status(study, Job.Kind.GENERATE) == queue.QueueStatus()
    assert queue.get_queue_status(study, Job.Kind.EVALUATE) == queue.QueueStatus(pending_count=1)


def test_sweeper_publishes_a_job_whose_lease_expired(study, published_job_ids):
    Job.objects.update(sent_at=ONE_HOUR_AGO)
    job = claim_first_job()
    for _ in range(2):
        Job.objects.update(lease_until=ONE_HOUR_AGO)
        workers.sweep_queue()
    assert published_job_ids == [job.pk]


def test_sweeper_republishes_only_while_a_worker_is_idle(study, published_job_ids):
    Job.objects.update(sent_at=ONE_HOUR_AGO)
    workers.record_heartbeat("first", "cpu")
    job = claim_first_job()
    workers.sweep_queue()
    assert published_job_ids == []
    finish_job(job)
    workers.sweep_queue()
    assert published_job_ids == [Job.objects.get(state="queued").pk]


def test_purge_deletes_delivered_messages_and_the_sweeper_republishes_queued_jobs(study, settings):
    def count_messages():
        with closing(sqlite3.connect(settings.EMBEDDED_BROKER)) as database:
            return database.execute("SELECT count(*) FROM kombu_message").fetchone()[0]

    broker.purge_embedded_queue()
    workers.sweep_queue()
    with app.connection_for_write() as connection:
        assert connection.default_channel.basic_get(QUEUE, no_ack=True)
    claim_first_job()
    assert count_messages() == 2
    broker.purge_embedded_queue()
    assert count_messages() == 0
    workers.sweep_queue()
    assert count_messages() == 1
