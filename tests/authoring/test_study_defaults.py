"""Automatic catch trials, and the validation of a study file's texts and of opened studies."""

import pytest

from study.authoring import attack_settings, study_files
from study.data_collection import lifecycle
from study.errors import StudyError
from study.inputs.study_file import read_study_file
from study.models import Study
from tests.factories import choose_adversarial, enrol_participant, make_study, submit_answers
from tests.photos import write_photos

SETTING = '[[settings]]\nname = "BIM4"'


@pytest.fixture
def load_study(tmp_path):
    def write_and_load(text, photo_count=1):
        write_photos(tmp_path / "photos", photo_count)
        path = tmp_path / "study.toml"
        path.write_text(f'slug = "pilot"\nphotos = "photos"\n{text}')
        return study_files.load_study(read_study_file(path))[0]

    return write_and_load


@pytest.mark.parametrize(("photo_count", "expected"), [(3, 0), (22, 0), (23, 1), (30, 4)])
def test_open_study_stores_automatic_catch_trials(photo_count, expected):
    study = make_study(photo_count=photo_count, catch_trials=None)
    assert Study.objects.get().catch_trials == expected
    assert enrol_participant(study).trials.filter(kind="catch").count() == expected


def test_automatic_catch_trials_exclude_participant_who_misses_them():
    participant = enrol_participant(make_study(photo_count=30, catch_trials=None))
    submit_answers(participant, choose_adversarial)
    assert participant.failed_check == "missed catch trials"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SETTING, 2),
        (f"catch_trials = 0\n{SETTING}", 0),
        ('[preset]\nname = "paper"', 0),
        ('catch_trials = 3\n[preset]\nname = "paper"', 3),
    ],
)
def test_study_file_gets_catch_trials_by_default(load_study, text, expected):
    study = load_study(f"test_drives = 0\n{text}", photo_count=22)
    assert study_files.get_configuration(study)["catch_trials"] == expected


@pytest.mark.parametrize(("catch_trials", "expected"), [(None, 0), (3, 3)])
def test_add_paper_settings_replaces_only_automatic_catch_trials(catch_trials, expected):
    study = make_study(setting_count=0, opened=False, catch_trials=catch_trials)
    attack_settings.add_paper_settings(study, "", "resnet152")
    assert Study.objects.get().catch_trials == expected


def test_open_link_study_without_catch_trials_gets_warning():
    assert "no catch trials" in " ".join(
        lifecycle.validate_study(make_study(opened=False)).warnings
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [('[texts]\nagree = " "', "'agree' is empty"), ("catch_trials = true", "a value like 0")],
)
def test_study_file_rejects_invalid_value(load_study, text, expected):
    with pytest.raises(StudyError, match=expected):
        load_study(f"{text}\n{SETTING}")


def test_study_file_cannot_empty_code_of_opened_study(load_study):
    make_study(completed_code="PAY")
    with pytest.raises(StudyError, match="frozen"):
        load_study(SETTING)
    assert Study.objects.get().completed_code == "PAY"
