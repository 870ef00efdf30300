import hashlib
from datetime import timedelta

import pytest

from attacks.specs import BIM
from study.authoring import study_files
from study.data_collection import lifecycle
from study.generation import estimates
from study.generation.pairs import get_generation_status, queue_missing_pairs
from study.inputs.study_file import read_study_file
from study.models import Pair, Worker
from study.reports.formats import figures
from study.reports.study_report import load_report
from study.simulation import in_process
from tests.factories import make_study, run_jobs
from tests.installation import REPOSITORY_ROOT
from tests.photos import SMALL_MODEL, write_photos, write_robust_checkpoint


def load_paper_study(directory, checkpoint=""):
    write_photos(directory / "photos", 2)
    text = (REPOSITORY_ROOT / "docs/paper.toml").read_text()
    if checkpoint:
        text += f'robust_model = "{SMALL_MODEL}"\nrobust_checkpoint = "{checkpoint}"\n'
    (directory / "paper.toml").write_text(text)
    return study_files.load_study(read_study_file(directory / "paper.toml"))


def estimate_time(study, *step_seconds):
    workers = [Worker(step_seconds=seconds) for seconds in step_seconds]
    return estimates.estimate_remaining_time(get_generation_status(study), workers)


def test_preset_has_16_settings_without_checkpoint_and_41_with_it(tmp_path):
    study, result = load_paper_study(tmp_path)
    assert study.settings.count() == 16
    assert "25 of the paper's 41" in result.warnings[0]

    study, result = load_paper_study(tmp_path, "/models/robust.pt")
    assert len({setting.spec for setting in study.settings.all()}) == 41 == study.settings.count()
    assert not result.warnings


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_robust_preset_setting_generates_pairs_with_checkpoint(tmp_path):
    checkpoint_path = tmp_path / "robust.pt"
    study, _ = load_paper_study(tmp_path, write_robust_checkpoint(checkpoint_path))
    study.settings.exclude(label="HC0.8 robust").delete()
    queue_missing_pairs(study)
    run_jobs()
    expected = hashlib.sha256(checkpoint_path.read_bytes()).hexdigest()
    assert [pair.provenance["classifier_sha256"] for pair in Pair.objects.all()] == [expected] * 2


def test_estimate_uses_worker_speeds_without_pairs():
    study = make_study(photo_count=10, opened=False, with_pairs=False)
    assert estimate_time(study) is None
    assert estimate_time(study, 0.03, 0.015) == timedelta(seconds=10 * BIM(strength=1).steps * 0.01)


def test_estimate_uses_durations_of_existing_pairs():
    study = make_study(photo_count=10, opened=False)
    Pair.objects.filter(photo__name__gte="photo002").delete()
    Pair.objects.update(seconds=3)
    assert estimate_time(study, 0.03, 0.015) == timedelta(seconds=8 * 3 / 2)


def test_estimate_ignores_setting_with_missing_plug_in():
    study = make_study(opened=False, with_pairs=False)
    study.settings.update(name="Absent3")
    assert estimate_time(study, 1) == timedelta(0)


def test_report_has_panel_per_classifier_and_tolerates_missing_plug_in():
    study = make_study(setting_count=3, opened=False, design="mixed")
    _, second, third = study.settings.all()
    second.options["checkpoint"] = "/models/robust.pt"
    second.save()
    third.name = "Absent3"
    third.save()
    lifecycle.open_study(study)
    in_process.simulate_participants(study, 3)
    panels = figures.group_panels(load_report(study, simulated=True))
    assert {title: list(lines) for (title, _), lines in panels.items()} == {
        "resnet50.tv_in1k, targeted": ["BIM", third.label],
        "resnet50 (robust.pt), targeted": ["BIM"],
    }
