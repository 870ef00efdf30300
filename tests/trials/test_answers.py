from datetime import timedelta

import pytest
from django.utils import timezone

from study.models import Participant, Tally, Trial
from tests.factories import (
    choose_adversarial,
    choose_real,
    enrol_participant,
    make_study,
    request_enrolment,
    send_sync,
    submit_answers,
)

RELOAD = {"visit": "the-second-page-load", "resume": True}


def build_left_answers(*positions):
    return [{"position": position, "chosen_side": "left"} for position in positions]


def list_chosen_sides(participant):
    return list(participant.trials.order_by("position").values_list("chosen_side", flat=True))


def test_sync_ignores_repeated_answer():
    participant = enrol_participant(make_study())
    first = send_sync(participant, build_left_answers(0))
    assert send_sync(participant, [{"position": 0, "chosen_side": "right"}]) == first
    assert list_chosen_sides(participant)[:2] == ["left", ""]


def test_sync_accepts_only_the_next_position():
    participant = enrol_participant(make_study())
    assert send_sync(participant, build_left_answers(1, 99)).done == 0
    assert send_sync(participant, build_left_answers(1, 0, 3)).done == 2


def test_sync_limits_answers_by_elapsed_time():
    participant = request_enrolment(make_study())
    send_sync(participant, resume=True)
    assert send_sync(participant, build_left_answers(0)).done == 0
    Participant.objects.update(started_at=timezone.now() - timedelta(seconds=16))
    assert send_sync(participant, build_left_answers(0, 1, 2, 3, 4)).done == 3


def test_sync_returns_feedback_only_for_answered_test_drives():
    participant = enrol_participant(make_study())
    assert send_sync(participant, build_left_answers(1)).correct == {}
    assert submit_answers(participant, choose_real, trial_count=1).correct == {0: True}
    assert submit_answers(participant, choose_adversarial, trial_count=3).correct == {1: False}


def test_sync_returns_completion_code_after_last_answer_and_on_return():
    study = make_study()
    participant = enrol_participant(study, "ann")
    assert submit_answers(participant, trial_count=7).exit is None
    assert submit_answers(participant).exit.code == participant.code
    assert send_sync(request_enrolment(study, "ANN "), **RELOAD).exit.code == participant.code


def test_reload_replaces_the_shown_trial_with_an_unseen_photo():
    participant = enrol_participant(make_study(pairs_per_participant=3))
    photo_ids = list(participant.trials.order_by("position").values_list("photo", flat=True))
    send_sync(participant, build_left_answers(0, 1), shown=3, close=True)
    for _ in range(2):
        state = send_sync(participant, **RELOAD)
        assert (state.done, state.planned) == (3, 6)
    trials = list(participant.trials.order_by("position"))
    assert [trial.photo_id for trial in trials[:5]] == photo_ids
    assert (trials[2].interruption, trials[5].kind) == ("reloaded", "main")


def test_interruption_releases_the_pair_if_no_unseen_photo_remains():
    participant = enrol_participant(make_study())
    submit_answers(
        participant,
        lambda trial: {"interruption": "hidden"} if trial.position == 3 else choose_real(trial),
    )
    assert (participant.trials_planned, participant.failed_check) == (8, "")
    assert participant.trials.get(position=3).pair.tallies.get().held == 0


@pytest.mark.parametrize(
    ("choose", "expected_check"),
    [
        (choose_real, ""),
        (choose_adversarial, "missed catch trials"),
        (
            lambda trial: (
                choose_real(trial) if trial.kind == Trial.Kind.CATCH else {"chosen_side": "left"}
            ),
            "side bias",
        ),
        (
            lambda trial: choose_real(trial) if trial.position % 2 else {"interruption": "hidden"},
            "too many interruptions",
        ),
    ],
)
def test_failed_check_releases_reservations_and_keeps_completion_code(choose, expected_check):
    study = make_study(photo_count=26, catch_trials=2, completed_code="PAY")
    participant = enrol_participant(study)
    assert submit_answers(participant, choose).exit.code == "PAY"
    assert participant.failed_check == expected_check
    assert set(Tally.objects.values_list("held", flat=True)) == {0 if expected_check else 1}


def test_catch_trial_reuses_its_photo_if_no_unseen_photo_remains():
    participant = enrol_participant(make_study(photo_count=3, test_drives=0, catch_trials=2))
    first, second = participant.trials.filter(kind="catch").order_by("photo__image")
    submit_answers(
        participant,
        lambda trial: {"interruption": "hidden"} if trial == second else choose_real(trial),
    )
    answered = participant.trials.filter(kind="catch", interruption="")
    assert {trial.photo_id for trial in answered} == {first.photo_id, second.photo_id}
    assert participant.failed_check == ""
