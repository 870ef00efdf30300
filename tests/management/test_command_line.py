import json
import signal
import sys

import pytest
import timm
from django.core.management import CommandError, call_command

from study.config.hosts import is_process_running
from study.management.base import open_progress_bar
from study.management.main import COMMAND_SUMMARIES, main
from tests.installation import REPOSITORY_ROOT, list_child_pids, wait_until
from tests.photos import SMALL_MODEL, write_photos

BIM = {"name": "BIM4", "model": SMALL_MODEL, "steps": 2}


def test_help_lists_every_command(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["whichreal", "--help"])
    main()
    command_paths = (REPOSITORY_ROOT / "study/management/commands").glob("[a-z]*.py")
    assert {path.stem for path in command_paths} == set(COMMAND_SUMMARIES)
    assert set(COMMAND_SUMMARIES) <= set(capsys.readouterr().out.split())


def test_progress_without_terminal_prints_each_stage_and_decile(capsys):
    with open_progress_bar() as progress:
        for stage, fraction in [("A", 0), ("A", 0.05), ("A", 0.1), ("A", 0.19), ("B", 0.19)]:
            progress(stage, fraction)
    assert capsys.readouterr().err.splitlines() == ["A: 0%", "A: 10%", "B: 19%"]


@pytest.mark.slow
def test_user_error_prints_one_line_and_creates_no_data_directory(installation):
    write_photos(installation.directory / "photos", 1)
    causes = {
        "report pilot --out out": "no whichreal data",
        "analyze absent.csv": "absent.csv: No such file",
        "attack photos --setting PGD4 --out out": "Unknown setting 'PGD4'",
        "plan --photos 1": "Photos: ",
    }
    script = """
import sys
from study.management.main import main
for command in sys.argv[1:]:
    sys.argv[1:] = command.split()
    try:
        main()
    except SystemExit as error:
        print(error.code)
"""
    installation.program[1:] = ["-c", script]
    result = installation.run_command(*causes)
    assert result.stdout.split() == ["1"] * len(causes)
    for cause, line in zip(causes.values(), result.stderr.splitlines(), strict=True):
        assert cause in line
    assert not installation.data_directory.exists()


@pytest.mark.slow
def test_planes_prints_ranking_and_writes_plot(tmp_path, capsys):
    write_photos(tmp_path / "photos", 20)
    call_command("planes", tmp_path / "photos", reference=SMALL_MODEL, out=tmp_path / "planes.svg")
    assert capsys.readouterr().out.count("layer") == 8
    assert "layer4.1" in (tmp_path / "planes.svg").read_text()


@pytest.mark.slow
def test_study_runs_from_file_to_report_after_failed_model_download(installation):
    timm.create_model(SMALL_MODEL, pretrained=True)
    installation.env["HF_HUB_OFFLINE"] = "1"
    installation.load_study(3, [BIM, {"name": "BIM2", "model": "vgg11.tv_in1k"}], test_drives=1)
    result = installation.run_command("generate", "pilot", "--wait", expected_status=1)
    assert "vgg11.tv_in1k could not be downloaded" in result.stderr
    assert installation.fetch_rows("SELECT count(*) FROM study_pair") == [(3,)]
    result = installation.run_command("openstudy", "pilot", expected_status=1)
    assert "3 of 6 pairs are missing" in result.stderr

    installation.load_study(3, [BIM], test_drives=1)
    server = installation.start_server("--no-worker")
    assert installation.run_command("openstudy", "pilot").stdout == f"{server.url}/s/pilot/\n"
    options = ["--participants", 7, "--url", server.url, "--json"]
    metrics = json.loads(installation.run_command("rehearse", "pilot", *options).stdout)
    assert (metrics["acknowledged"], metrics["stored"], metrics["errors"]) == (21, 21, 0)
    result = installation.run_command("report", "pilot", "--out", "report")
    assert "No answers count yet" in result.stdout
    port = server.url.rpartition(":")[2]
    result = installation.run_command("serve", "--port", port, expected_status=1)
    assert "Choose another with --port" in result.stderr


@pytest.mark.slow
def test_web_process_never_imports_torch(installation):
    installation.load_study(1, [BIM])
    script = """
import sys
from django.contrib.auth.models import User
from django.test import Client
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.create_superuser("someone"))
study_url = "/admin/study/study/1/"
for page in ("", "photos/", "settings/1/", "report/", "report/files/report.xlsx"):
    assert client.get(study_url + page).status_code == 200
assert b"Queued 1 pairs" in client.post(study_url + "do/generate/", follow=True).content
assert client.get("/s/pilot/").status_code == 200
print("torch" in sys.modules)
"""
    assert installation.run_command("shell", "-v", "0", "-c", script).stdout == "False\n"


@pytest.mark.slow
def test_terminated_report_leaves_no_process(installation):
    installation.load_study(1, [BIM])
    script = """
from study.simulation.in_process import simulate_participants
from tests.factories import make_study
simulate_participants(make_study(slug="rated"), 3)
"""
    installation.run_command("shell", "-c", script)
    report = installation.start_command("report", "rated", "--simulated", "--out", "report")
    wait_until((installation.directory / "report/preferences.csv").exists)
    child_pids = list_child_pids(report)
    report.terminate()
    assert report.wait() == -signal.SIGTERM
    wait_until(lambda: not any(map(is_process_running, child_pids)), timeout=10)


@pytest.mark.slow
def test_output_is_utf8_under_ascii_locale(installation):
    installation.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "D²B" in installation.run_command("attack", "--help").stdout


def test_train_does_not_replace_existing_weights(tmp_path):
    write_photos(tmp_path / "photos", 1)
    arguments = ["train", tmp_path / "photos", "--unseen", tmp_path / "photos", "--out", tmp_path]
    (tmp_path / "decoder2.safetensors").touch()
    with pytest.raises(CommandError, match=r"decoder2\.safetensors exists already"):
        call_command(*arguments)
