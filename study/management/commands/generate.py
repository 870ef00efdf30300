from argparse import ArgumentParser
from functools import partial
from typing import Any

from study.formatting import format_duration
from study.generation import estimates, image_repair
from study.generation.pairs import get_generation_status
from study.jobs.workers import get_live_workers
from study.management import base, job_polling
from study.models import Job
from study.reports.pairs import format_summary_line, load_pair_results
from study.storage.retries import retry_on_transient_error


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        job_polling.add_wait_argument(parser)

    def handle(self, *_: Any, slug: str, wait: bool, **__: Any) -> None:
        study = base.get_study_by_slug(slug)
        with base.open_progress_bar() as progress:
            lost_count, queued_count = image_repair.queue_pairs(study, progress)
        if lost_count:
            self.write_warning(f"The images of {lost_count} pair(s) are missing or damaged.")
        self.stdout.write(f"Queued {queued_count} pairs.")
        statuses = get_generation_status(study)
        if duration := estimates.estimate_remaining_time(statuses, list(get_live_workers())):
            self.stdout.write(f"The connected workers will need about {format_duration(duration)}.")
        if not wait:
            job_polling.warn_if_no_worker(self, study, Job.Kind.GENERATE)
            return
        with job_polling.ensure_worker(study, Job.Kind.GENERATE) as progress:
            job_polling.wait_for_pairs(study, progress)
            if any(status.pending_count for status in statuses):
                verify_images = partial(image_repair.require_intact_images, study, progress)
                retry_on_transient_error(verify_images)
        for setting in study.settings.all():
            self.stdout.write(format_summary_line(setting.label, load_pair_results(setting)))
        self.stdout.write("These cover all pairs. The report counts those of the main trials.")
