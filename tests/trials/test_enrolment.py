import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from django.db import connection
from django.utils import timezone

from attacks.images import decode_png
from study.data_collection import lifecycle, progress
from study.data_collection.withdrawals import withdraw_participant
from study.models import Participant, Tally, Trial
from study.simulation import in_process
from study.trials import colour_check, quotas, recruiting, tokens
from tests import simulated_participants
from tests.factories import (
    enrol_participant,
    make_study,
    request_enrolment,
    send_sync,
    submit_answers,
)


def run_in_threads(action, items):
    def run_action(item):
        try:
            return action(item)
        finally:
            connection.close()

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(run_action, items))


def test_enrolment_stores_nothing_before_consent_and_then_stores_its_text():
    study = make_study(texts={"consent": "It shows {trials} pairs."})
    assert request_enrolment(study, "ann", consent=False) is None
    assert not Participant.objects.exists()
    assert request_enrolment(study, "ann").consent_text == "It shows 6 pairs."


@pytest.mark.django_db(transaction=True)
def test_concurrent_enrolments_with_one_id_create_one_participant():
    study = make_study()
    assert len(set(run_in_threads(lambda _: request_enrolment(study, "ann"), range(10)))) == 1
    assert Trial.objects.count() == 8


@pytest.mark.django_db(transaction=True)
def test_concurrent_participants_fill_every_quota_exactly():
    study = make_study(setting_count=3, pairs_per_participant=3, ratings_per_pair=2)
    run_in_threads(submit_answers, run_in_threads(lambda _: enrol_participant(study), range(12)))
    assert list(Tally.objects.values_list("usable", "held_on_left")) == [(2, 1)] * 18
    assert quotas.is_full(study)


@pytest.mark.parametrize(("design", "expected_setting_count"), [("one-setting", 1), ("mixed", 3)])
def test_test_drives_use_reserved_photos_and_the_runs_settings(design, expected_setting_count):
    study = make_study(setting_count=3, design=design)
    trial_sets = [enrol_participant(study).trials for _ in range(3)]
    for trials in trial_sets:
        setting_ids = trials.values_list("pair__setting", flat=True)
        main_setting_ids = set(setting_ids.filter(kind="main"))
        assert set(setting_ids.filter(kind="test drive")) <= main_setting_ids
        assert len(main_setting_ids) == expected_setting_count
    assert Trial.objects.filter(kind="test drive").values("photo").distinct().count() == 2


@pytest.mark.slow
@pytest.mark.parametrize("design", ["one-setting", "mixed"])
def test_assignment_fills_41_settings_despite_drop_outs_and_bursts(design):
    study = make_study(
        photo_count=14,
        setting_count=41,
        design=design,
        catch_trials=2,
        pairs_per_participant=10,
        ratings_per_pair=2,
    )
    simulated_participants.fill_study(study)
    audit = simulated_participants.audit_study(study)
    assert audit["joined"] > 100
    assert audit["pairs under quota"] == audit["photos seen twice"] == 0
    assert audit["usable participants"] <= 1.05 * 82
    assert audit["adversarial on the left"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_tallies_stay_consistent_under_random_actions():
    study = make_study(photo_count=9, setting_count=2, pairs_per_participant=4)
    rng = random.Random(0)
    preview = tokens.sign_access_token(study, "preview")
    participants = [enrol_participant(study)]

    def expire_reservation(participant):
        Participant.objects.filter(pk=participant.pk).update(seen_at=study.opened_at - timedelta(1))
        participants.append(enrol_participant(study, study_pass=rng.choice(["", "", preview])))

    def reload_page(participant):
        send_sync(participant, shown=participant.trials_done + 1, close=True)
        send_sync(participant, resume=True)

    def answer_trials(participant):
        choices = [{"chosen_side": "left"}] * 4 + [{"interruption": "hidden"}]
        submit_answers(participant, lambda _: rng.choice(choices), trial_count=rng.randint(1, 4))

    for _ in range(150):
        (action,) = rng.choices(
            [expire_reservation, reload_page, answer_trials, withdraw_participant], [4, 2, 12, 1]
        )
        action(rng.choice(participants[-5:]))
        assert simulated_participants.has_consistent_tallies()
    outcomes = set(Participant.objects.values_list("state", "failed_check"))
    assert outcomes >= {("finished", ""), ("lapsed", ""), ("withdrawn", "")}


def test_expired_reservation_admits_both_the_participant_and_a_replacement():
    study = make_study(ratings_per_pair=1)
    slow = enrol_participant(study, "slow")
    assert request_enrolment(study, "replacement", consent=False) is None
    Participant.objects.update(seen_at=timezone.now() - timedelta(hours=1))
    replacement = enrol_participant(study, "replacement")
    assert set(Tally.objects.values_list("held", flat=True)) == {1}
    assert submit_answers(replacement).exit.outcome == "completed"
    assert submit_answers(slow).exit.outcome == "completed"
    assert set(Tally.objects.values_list("usable", flat=True)) == {2}
    assert request_enrolment(study, "late", consent=False).outcome == "full"


def test_closed_study_rejects_only_new_participants():
    study = make_study()
    participant = enrol_participant(study, "ann")
    lifecycle.close_study(study)
    assert request_enrolment(study, "bob").outcome == "closed"
    assert request_enrolment(study, "ann") == participant
    assert submit_answers(participant).exit.outcome == "completed"


def test_previews_and_simulations_change_no_quota():
    study = make_study(ratings_per_pair=1)
    submit_answers(enrol_participant(study, study_pass=tokens.sign_access_token(study, "preview")))
    # The second simulation replaces the first.
    assert [in_process.simulate_participants(study, 5) for _ in range(2)] == [40, 40]
    assert not quotas.is_full(study)
    assert set(progress.count_participants(study).values()) == {0}
    assert progress.count_required_participants(study, progress.get_setting_quotas(study)) == 1


def test_enrolment_rejects_participants_of_a_barred_study():
    first = make_study()
    second = make_study(slug="second", screened_out_code="NO")
    second.barred_studies.add(first)
    enrol_participant(first, "ann")
    assert request_enrolment(second, "ann") == recruiting.Exit("screened_out", "NO")
    assert isinstance(request_enrolment(second, "bob"), Participant)


def test_withdrawal_erases_answers_and_id_and_prevents_enrolment():
    study = make_study(ratings_per_pair=1)
    participant = enrol_participant(study, "ann-1234")
    submit_answers(participant)
    withdraw_participant(participant)
    assert "ann-1234" not in str(list(Participant.objects.values()))
    assert not Trial.objects.exists()
    assert not quotas.is_full(study)
    participant = request_enrolment(study, "ann-1234")
    assert recruiting.get_participant_exit(participant).outcome == "withdrawn"


def test_failed_colour_check_reserves_nothing_and_allows_no_retry():
    study = make_study(colour_check=True)
    identity = request_enrolment(study, "ann", digits="0000").identity
    expected_digits = colour_check.get_expected_digits(identity)
    assert request_enrolment(study, "ann", digits=expected_digits).state == "screened out"
    assert not Tally.objects.exists()
    assert colour_check.check_digits(identity, "0" + expected_digits[1:])


@pytest.mark.parametrize(("plate_index", "red_fraction"), [(0, 0.11238), (1, 0.29275)])
def test_plate_colours_match_for_a_dichromat(plate_index, red_fraction):
    plates = decode_png(colour_check.render_plates("someone"))
    pixels = np.hsplit(plates, colour_check.PLATE_COUNT)[plate_index]
    dots = (pixels[(pixels != 236).any(2)] / 255) ** 2.2
    is_red = dots[:, 0] > dots[:, 1]
    perceived = (red_fraction * dots[:, 0] + (1 - red_fraction) * dots[:, 1]) / dots[:, 2]
    assert 0.1 < is_red.mean() < 0.4
    assert perceived[is_red].mean() == pytest.approx(perceived[~is_red].mean(), rel=0.02)
