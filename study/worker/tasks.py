"""The Celery task that runs a job, and decides what each kind of error means for it."""

import logging
import time
from functools import partial

from django.db import close_old_connections

from attacks.errors import UserError
from study.config.celery import RUN_JOB, app
from study.jobs import leases, workers
from study.storage import retries
from study.storage.retries import retry_on_transient_error
from study.worker.handlers import HANDLERS
from study.worker.heartbeat import Lease, LeaseLostError, run_periodic_task

logger = logging.getLogger(__name__)


@app.task(name=RUN_JOB)  # type: ignore[untyped-decorator]
def run_job(job_id: int) -> None:
    close_old_connections()
    job = retry_on_transient_error(partial(leases.claim_job, job_id, workers.get_worker_name()))
    if job is None:
        return
    lease = Lease(job, is_pausable=bool(app.conf.get("whichreal_attached")))
    try:
        with run_periodic_task(lease.renew, interval_seconds=1):
            HANDLERS[job.kind](job, lease)
    except LeaseLostError:
        logger.info("%s was cancelled or taken over.", job)
    except UserError as error:
        logger.warning("%s failed. %s", job.setting, error)
        retry_on_transient_error(partial(leases.fail_job_group, job, str(error)))
    except Exception as error:
        owned_job = leases.filter_owned_job(job)
        if retries.is_transient_error(error):
            retries.handle_transient_error(error)
            time.sleep(retries.RETRY_DELAY_SECONDS)
            retry_on_transient_error(partial(leases.release_jobs, owned_job))
        else:
            logger.exception("%s failed.", job)
            message = f"{type(error).__name__}: {error}"
            retry_on_transient_error(partial(leases.retry_jobs, owned_job, message))
