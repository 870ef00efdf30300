"""Time every page, and every command that needs no model, on a study with simulated answers."""

import argparse
import secrets
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.common import (
    get_peak_web_memory_mb,
    make_study_with_distinct_images,
    measure_time,
    print_rows,
    set_up_temporary_database,
)
from study.analysis.rater_model import Design, simulate_choices
from study.inputs.tables import encode_csv
from tests.installation import Installation

if TYPE_CHECKING:
    from study.models import Study

Row = dict[str, object]

# The numbers of photos in the main trials, and of settings.
SIZES = {"small": (50, 2), "paper": (100, 41), "tenfold": (1000, 41)}
TRIALS_PER_PARTICIPANT = 50
REPEAT_COUNT = 3


def make_answered_study(photo_count: int, setting_count: int) -> "Study":
    """Return an open study with three ratings and two defence evaluations for each pair."""
    from study.models import Evaluation, Participant, Tally, Trial
    from study.trials import quotas
    from tests.factories import OTHER_SIDE, make_study

    # Distinct images would take 5 GB at ten times the paper's size, so there settings share them.
    make = make_study_with_distinct_images if photo_count < 1000 else make_study
    study: Study = make(photo_count + 5, setting_count, title="Simulated", test_drives=5)
    rng = np.random.default_rng(0)
    design = Design(setting_count, photo_count, 3, TRIALS_PER_PARTICIPANT, is_mixed=False)
    rates = np.resize(np.linspace(0.5, 0.1, 10), setting_count)
    table = simulate_choices(design.build_layout(rng), rates, 0.45, rng)
    pairs = list(quotas.get_main_pairs(study).order_by("setting", "photo").only("photo"))
    finished = {"state": "finished", "finished_at": study.opened_at}
    participants = Participant.objects.bulk_create(
        Participant(study=study, identity=name, recruiter_id=name, **finished)
        for name in table.rater_names
    )
    trials = []
    judgements = zip(table.rater, table.setting, table.image, table.choice, strict=True)
    for index, (rater, setting_index, photo_index, chose_adversarial) in enumerate(judgements):
        pair = pairs[setting_index * photo_count + photo_index]
        side = "right" if index % 2 else "left"
        trial = Trial(
            participant=participants[rater],
            position=index % TRIALS_PER_PARTICIPANT,
            kind="main",
            pair=pair,
            photo_id=pair.photo_id,
            adversarial_side=side,
            chosen_side=side if chose_adversarial else OTHER_SIDE[side],
            exposure_ms=5000,
            longest_frame_ms=17,
            response_ms=900,
            scale=2,
            stored_at=study.opened_at,
        )
        trials.append(trial)
    Trial.objects.bulk_create(trials)
    Tally.objects.bulk_create(
        Tally(pair=pair, kind="real", usable=3, held=3, held_on_left=1) for pair in pairs
    )
    Evaluation.objects.bulk_create(
        Evaluation(pair=pair, defence=defence, success=bool(pair.pk % 2), already_fooled=False)
        for defence in ("jpeg", "transfer:vgg16")
        for pair in pairs
    )
    return study


def measure_request(name: str, send: Callable[[], object]) -> Row:
    seconds = median(measure_time(send)[0] for _ in range(REPEAT_COUNT))
    return {"page": name, "ms": 1000 * seconds}


def measure_participant_pages(origin: str, study: "Study") -> Iterator[Row]:
    from study.simulation.http_client import ParticipantClient
    from study.simulation.in_process import build_enrolment_request

    client = ParticipantClient(origin, study.slug)
    yield measure_request("participant: the page", client.load_page)
    yield measure_request(
        "participant: is there room?",
        lambda: client.send_request("enter", {"key": secrets.token_hex(16)}),
    )
    yield measure_request(
        "participant: joining", lambda: client.enrol(build_enrolment_request(study))
    )
    client.send_sync(resume=True)
    yield measure_request("participant: an image", partial(client.fetch_stimulus, 4))
    answers = ({"position": position, "chosen_side": "left"} for position in range(REPEAT_COUNT))
    yield measure_request(
        "participant: an answer", lambda: client.send_sync(answers=[next(answers)])
    )
    client.close()


def measure_admin_pages(origin: str, study: "Study") -> Iterator[Row]:
    from django.contrib.auth.models import User
    from django.test import Client

    from study.data_collection import lifecycle
    from study.models import Pair
    from study.simulation.http_client import ParticipantClient

    # The dashboard of a closed study is the slowest, because it also validates the study.
    lifecycle.close_study(study)
    login_client = Client()
    login_client.force_login(User.objects.get())
    client = ParticipantClient(origin, study.slug)
    client.headers["Cookie"] = f"sessionid={login_client.cookies['sessionid'].value}"
    pair = Pair.objects.latest("pk")
    routes = ["", "change/", "texts/", "photos/", f"settings/{pair.setting_id}/", "settings/paper/"]
    routes += ["pairs/", f"pairs/{pair.pk}/", f"images/{pair.image}.png", "defences/"]
    routes += ["participants/", "report/", "report/figure/forest.svg", "report/files/trials.csv"]
    for route in routes:
        path = f"/admin/study/study/{study.pk}/{route}"
        yield measure_request(f"admin: {route:.24}", partial(client.send_request, path))
    client.close()


def write_million_judgements(installation: Installation) -> None:
    rng = np.random.default_rng(0)
    layout = Design(40, 1000, 25, TRIALS_PER_PARTICIPANT, is_mixed=True).build_layout(rng)
    table = simulate_choices(layout, np.linspace(0.1, 0.5, 40), 0.45, rng)
    judgements = zip(table.rater, table.setting, table.image, table.choice, strict=True)
    rows = (
        (f"rater-{rater}", f"setting-{setting}", f"image-{image}", int(chose_adversarial))
        for rater, setting, image, chose_adversarial in judgements
    )
    header = ["rater", "setting", "image", "chose_adversarial"]
    (installation.directory / "million.csv").write_bytes(encode_csv(header, rows))


def measure_commands(installation: Installation, with_million_rows: bool) -> Iterator[Row]:
    # The process prints its own peak memory, because a forked child's rusage includes its parent's.
    print_peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    script = f"from study.management.main import main; main(); {print_peak}"
    installation.program[1:] = ["-c", script]

    def measure_command(command: str) -> Row:
        seconds, result = measure_time(lambda: installation.run_command(*command.split()))
        peak_kilobytes = int(result.stdout.split()[-1])
        return {"command": command, "seconds": seconds, "MB": peak_kilobytes // 1024}

    yield measure_command("--help")
    yield measure_command("plan")
    yield measure_command("openstudy pilot")
    yield measure_command("closestudy pilot")
    yield measure_command("dumpstudy pilot --out dump")
    dump_path = installation.directory / "dump/study.toml"
    dump_path.write_text(dump_path.read_text().replace('"pilot"', '"again"'))
    yield measure_command("loadstudy dump/study.toml")
    yield measure_command("generate again")
    yield measure_command("defend pilot --defence squeezing")
    yield measure_command("rehearse pilot --participants 100")
    yield measure_command("report pilot --out report")
    yield measure_command("analyze report/trials.csv")
    yield measure_command("backup backup.zip")
    restored_directory = installation.directory / "restored"
    installation.env |= {"WHICHREAL_HOME": str(restored_directory), "DATABASE_URL": ""}
    yield measure_command("restore backup.zip")
    shutil.rmtree(restored_directory)
    if with_million_rows:
        write_million_judgements(installation)
        yield measure_command("analyze million.csv --json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    size = parser.parse_args().size
    set_up_temporary_database()
    from django.conf import settings

    study = make_answered_study(*SIZES[size])
    with Installation.from_settings(settings) as installation:
        server = installation.start_server("--no-worker", "--processes", 1)
        participant_rows = list(measure_participant_pages(server.url, study))
        print_rows([*participant_rows, *measure_admin_pages(server.url, study)])
        print(f"\nThe web process peaked at {get_peak_web_memory_mb(server)} MB.")
        server.terminate()
        print_rows(measure_commands(installation, with_million_rows=size == "tenfold"))


if __name__ == "__main__":
    main()
