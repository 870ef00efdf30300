import io

import pytest

from study.data_collection import lifecycle, progress
from study.data_collection.withdrawals import withdraw_participant
from study.models import Participant, ScreenOut, Study, Trial
from study.reports.dataset import load_dataset
from study.trials import recruiting
from study.trials.enrolment import Enrolment
from study.trials.schemas import EnrolmentRequest
from tests import simulated_participants
from tests.admin.forms import build_url
from tests.factories import enrol_participant, make_study, request_enrolment, submit_answers

pytestmark = pytest.mark.django_db


def build_participants_url(study, route=""):
    return build_url(study, f"participants/{route}")


def match_export(client, study, rows):
    export = io.BytesIO("\n".join(["Participant id,Status,Completion code", *rows]).encode())
    export.name = "export.csv"
    response = client.post(build_participants_url(study), {"export": export})
    return {group.key: group.recruiter_ids for group in response.context["reconciliation"].groups}


def test_reconciliation_puts_each_export_row_in_one_group(sign_in_researcher):
    study = make_study(recruiter="prolific", completed_code="C0DE", screened_out_code="OUT")
    for name in ("agrees", "no-code", "absent", "returned-late"):
        submit_answers(enrol_participant(study, name))
    enrol_participant(study, "left-early")
    rows = [
        "AGREES,AWAITING REVIEW,C0DE",
        "no-code,TIMED-OUT,NOCODE",
        "returned-late,RETURNED,C0DE",
        "left-early,AWAITING REVIEW,c0de",
        "never-came,RETURNED,",
        "mistyped,AWAITING REVIEW,C0DF",
        "small,AWAITING REVIEW,OUT",
        "slow,TIMED-OUT,",
    ]
    assert match_export(sign_in_researcher("owner", study), study, rows) == {
        "agreeing": ["AGREES"],
        "data-without-codes": ["no-code"],
        "returned-with-data": ["returned-late"],
        "codes-without-data": ["left-early"],
        "returned": ["never-came"],
        "submitted-without-data": ["mistyped"],
        "screened-out": ["small"],
        "unsubmitted": ["slow"],
        "missing-from-export": ["absent"],
    }


def test_finished_participant_stays_payable_after_withdrawal(sign_in_researcher):
    study = make_study(recruiter="prolific", completed_code="C0DE")
    finisher = enrol_participant(study, "finisher")
    submit_answers(finisher)
    withdraw_participant(finisher)
    withdraw_participant(enrol_participant(study, "quitter"))
    client = sign_in_researcher("owner", study)
    assert client.get(build_participants_url(study)).context["payable_ids"] == ["finisher"]
    assert b"finisher,C0DE" in client.get(build_participants_url(study, "payments.csv")).content
    assert match_export(client, study, ["finisher,APPROVED,C0DE"]) == {"agreeing": ["finisher"]}


def test_remove_ids_requires_closed_study_without_active_participants(sign_in_researcher):
    study = make_study()
    submit_answers(enrol_participant(study, "ann-1234"))
    withdrawn = enrol_participant(study, "bob-1234")
    submit_answers(withdrawn)
    withdraw_participant(withdrawn)
    unfinished = enrol_participant(study, "eve-1234")
    client = sign_in_researcher("owner", study)

    def request_removal(slug):
        client.post(build_participants_url(study, "remove-ids/"), {"slug": slug})
        return "-1234" not in str(list(Participant.objects.values()))

    assert not request_removal("pilot")
    lifecycle.close_study(study)
    assert not request_removal("pilot")
    submit_answers(unfinished)
    assert not request_removal("yes")
    assert request_removal("pilot")
    assert client.get(build_participants_url(study)).context["payable_ids"] == []
    assert Trial.objects.exclude(chosen_side="").count() == 16


def test_returned_participant_is_excluded_and_unpaid_until_approved(sign_in_researcher):
    study = make_study(recruiter="prolific", completed_code="C0DE")
    submit_answers(enrol_participant(study, "ann"))
    client = sign_in_researcher("owner", study)

    def get_totals():
        assert simulated_participants.has_consistent_tallies()
        payable_ids = client.get(build_participants_url(study)).context["payable_ids"]
        return payable_ids, len(load_dataset(study).trials)

    match_export(client, study, ["ann,RETURNED,"])
    assert get_totals() == ([], 0)
    match_export(client, study, ["ann,RETURNED,", "ann,APPROVED,C0DE"])
    assert get_totals() == (["ann"], 6)
    match_export(client, study, ["ann,RETURNED,"])
    for typed_count, trial_count in (("2", 8), ("1", 0)):
        client.post(
            build_participants_url(study), {"action": "erase_returned", "count": typed_count}
        )
        assert Trial.objects.count() == trial_count
    assert get_totals() == ([], 0)


def test_new_completion_code_does_not_apply_to_finished_participants(sign_in_researcher):
    study = make_study(recruiter="prolific", completed_code="OLD")
    submit_answers(enrol_participant(study, "ann"))
    Study.objects.update(completed_code="NEW")
    study.refresh_from_db()
    submit_answers(enrol_participant(study, "bob"))
    client = sign_in_researcher("owner", study)
    rows = client.get(build_participants_url(study, "payments.csv")).content.splitlines()[1:]
    assert [row[:7] for row in rows] == [b"ann,OLD", b"bob,NEW"]
    assert recruiting.get_participant_exit(request_enrolment(study, "ann")).url.endswith("cc=OLD")
    groups = match_export(client, study, ["ann,APPROVED,OLD", "bob,APPROVED,NEW"])
    assert groups == {"agreeing": ["ann", "bob"]}


def test_screen_out_counts_once_unless_participant_enrols_later():
    barred_study = make_study(slug="earlier")
    study = make_study()
    study.barred_studies.add(barred_study)
    enrol_participant(barred_study, "barred")
    for name in ("small", "small", "enlarged"):
        request_enrolment(study, "barred", consent=False)
        enrolment = Enrolment(study, EnrolmentRequest(query={"PROLIFIC_PID": name}, key="k" * 16))
        enrolment.record_screen_out(ScreenOut.Reason.WINDOW)
    enrol_participant(study, "enlarged")
    assert progress.count_screen_outs(study) == {"barred id": 1, "window too small": 1}
    assert progress.count_participants(study)["screened out"] == 2


def test_each_missing_rating_of_one_photo_requires_one_participant():
    study = make_study(ratings_per_pair=3)
    for _ in range(3):
        participant = enrol_participant(study)
        photo_id = min(participant.trials.filter(kind="main").values_list("photo", flat=True))
        submit_answers(
            participant,
            lambda trial, photo_id=photo_id: (
                {"interruption": "hidden"}
                if trial.photo_id == photo_id
                else {"chosen_side": "left"}
            ),
        )
    assert progress.count_required_participants(study, progress.get_setting_quotas(study)) == 3


def test_search_finds_participant_by_pseudonym(sign_in_researcher):
    study = make_study()
    participant = enrol_participant(study)
    submit_answers(participant)
    enrol_participant(study)
    url = build_participants_url(study, f"?q={participant.pseudonym}")
    response = sign_in_researcher("owner", study).get(url)
    assert list(response.context["page"]) == [participant]
    assert participant.code in response.content.decode()
