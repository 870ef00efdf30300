import io

import pytest

from attacks.specs import parse_setting
from study.authoring import attack_settings, photos, studies
from study.data_collection import lifecycle
from study.errors import StudyError
from study.generation.pairs import queue_missing_pairs
from study.models import Pair
from tests.factories import enrol_participant, make_study, submit_answers


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"with_pairs": False}, "8 of 8 pairs are missing"),
        ({"setting_count": 0}, "no settings"),
        (
            {"test_drives": 6, "catch_trials": 2},
            "at least 9 with test_drives = 6 and catch_trials = 2",
        ),
        ({"texts": {"consent": ""}}, "consent text is empty"),
        ({"recruiter": "prolific"}, "completed_code"),
        ({"recruiter": "connect"}, "completed_url .* or completed_code"),
        ({"recruiter": "sona", "completed_code": "C0DE"}, "completed_url"),
        ({"recruiter": "sona", "completed_url": "https://sona.example/"}, "survey_code"),
        ({"baseline": "none"}, "baseline"),
    ],
)
def test_open_study_rejects_invalid_configuration(options, message):
    with pytest.raises(StudyError, match=message):
        make_study(**options)


def test_close_study_requires_an_opened_study():
    study = make_study(opened=False)
    with pytest.raises(StudyError, match="never opened"):
        lifecycle.close_study(study)
    lifecycle.open_study(study)
    lifecycle.close_study(study)
    study.refresh_from_db()
    assert study.state == "closed"


def test_connect_study_opens_with_only_a_completion_code():
    assert make_study(recruiter="connect", completed_code="C0DE").state == "open"


def test_open_study_returns_warnings():
    study = make_study(opened=False)
    Pair.objects.filter(photo__name="photo000").update(linf=0, success=False, bound_use=2)
    warnings = " ".join(lifecycle.open_study(study))
    for expected in (
        "6 main trial(s)",
        "1 pair(s) have two identical",
        "1 attack(s) failed",
        "break their bound",
        "only on this machine",
    ):
        assert expected in warnings


@pytest.mark.parametrize(
    "change",
    [
        queue_missing_pairs,
        lambda study: photos.delete_photos(study, [study.photos.first().pk]),
        lambda study: attack_settings.save_setting(study, parse_setting("BIM8")),
        lambda study: attack_settings.discard_pairs(study, study.settings.all()),
        lambda study: attack_settings.delete_settings(study, study.settings.all()),
        lambda study: attack_settings.set_pair_left_out(study, Pair.objects.first().pk, True),
    ],
)
def test_opening_freezes_the_design(change):
    with pytest.raises(StudyError, match="frozen"):
        change(make_study())


def test_existing_pairs_block_parameter_and_label_changes():
    study = make_study(opened=False)
    with pytest.raises(StudyError, match="other parameters"):
        attack_settings.save_setting(study, parse_setting("BIM8"), setting=study.settings.get())
    with pytest.raises(StudyError, match="already have pairs"):
        photos.import_labels(study, io.BytesIO(b"image,label\nphoto000,7\n"), "labels.csv")


def test_left_out_pair_is_not_assigned():
    study = make_study(opened=False)
    left_out = Pair.objects.order_by("photo__image").last()
    attack_settings.set_pair_left_out(study, left_out.pk, True)
    lifecycle.open_study(study)
    assert enrol_participant(study).trials_planned == 7
    assert not left_out.trials.exists()


def test_clone_study_copies_pairs_but_not_participants():
    study = make_study(setting_count=2, exposure_ms=123)
    submit_answers(enrol_participant(study))
    clone = studies.clone_study(study)
    assert (clone.slug, clone.state, clone.exposure_ms) == ("pilot-2", "draft", 123)
    assert not clone.participants.exists()
    assert Pair.objects.filter(setting__study=clone, photo__study=clone).count() == 16
    assert Pair.objects.filter(setting__study=study, photo__study=study).count() == 16
