from argparse import ArgumentParser
from typing import Any

from study.data_collection import lifecycle
from study.management import base
from study.reports import forecast
from study.server import runner
from study.trials import links


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")

    def handle(self, *_: Any, slug: str, **__: Any) -> None:
        study = base.get_study_by_slug(slug)
        with base.open_progress_bar() as progress:
            warnings = lifecycle.open_study(study, progress)
        for warning in warnings:
            self.write_warning(f"Warning: {warning}")
        if design := forecast.get_design(study):
            self.write_warning(forecast.build_forecast(design, study.get_analysis_options()).text)
        self.stdout.write(links.build_study_url(study, runner.read_last_origin()))
