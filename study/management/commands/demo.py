from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.contrib.auth.models import User

from study.authoring import demo
from study.data_collection import lifecycle
from study.errors import StudyError
from study.generation.pairs import queue_missing_pairs
from study.management import base
from study.management.commands.serve import add_port_argument
from study.management.job_polling import wait_for_pairs
from study.models import Study
from study.server import runner
from study.trials import links


class Command(base.Command):
    database = "create"

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_port_argument(parser)

    def handle(self, *_: Any, port: int, **__: Any) -> None:
        with runner.open_server("127.0.0.1", port, with_worker=True) as (origin, run_server):
            runner.create_first_user()
            study = demo.get_or_create_demo_study()
            if not study.frozen:
                queue_missing_pairs(study)
            run_server(partial(self._start_demo, study, origin))

    def _start_demo(self, study: Study, origin: str) -> None:
        password = runner.get_first_password()
        url = links.build_study_url(study, origin)
        if not any(user.check_password(password) for user in User.objects.filter(username="admin")):
            password = "the one you set ('whichreal changepassword' sets another)"
        self.write_line(f"Admin:         {origin}/admin/\nUser:          admin")
        self.write_line(f"Password:      {password}\nParticipants:  {url}\n")
        if study.frozen:
            return
        self.write_line(
            "The demo study opens once its pairs are made. The first run downloads 650 MB."
        )
        try:
            with base.open_progress_bar() as progress:
                wait_for_pairs(study, progress)
            lifecycle.open_study(study)
            self.write_line(f"The demo study is open: {url}")
        except StudyError as error:
            self.stderr.write(f"The demo study did not open. {error}")
