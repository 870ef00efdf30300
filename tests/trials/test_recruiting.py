import pytest

from study.models import Participant, Study
from study.trials import links, recruiting
from tests.factories import make_study, request_enrolment


def test_prolific_urls_are_derived_from_codes():
    study = Study(slug="pilot", recruiter="prolific", completed_code="C1", screened_out_code="C2")
    assert links.build_study_url(study, "https://lab.example").startswith(
        "https://lab.example/s/pilot/?PROLIFIC_PID={{%PROLIFIC_PID%}}&"
    )
    assert [
        recruiting.build_exit(study, outcome).url
        for outcome in ("completed", "screened_out", "declined")
    ] == [
        "https://app.prolific.com/submissions/complete?cc=C1",
        "https://app.prolific.com/submissions/complete?cc=C2",
        "",
    ]


def test_build_exit_escapes_recruiter_id():
    study = Study(
        recruiter="sona", completed_url="https://sona.example/credit?token=1&survey_code={id}"
    )
    assert recruiting.build_exit(study, "completed", "7&token=2").url.endswith(
        "token=1&survey_code=7%26token%3D2"
    )


def test_prolific_enrolment_requires_recruiter_id():
    assert (
        request_enrolment(make_study(recruiter="prolific", completed_code="C1")).outcome == "no_id"
    )


@pytest.mark.parametrize(
    ("options", "outcome", "expected"),
    [
        ({"recruiter": "link"}, "completed", ("RUNCODE", False, "")),
        ({"recruiter": "link"}, "declined", ("", False, "")),
        ({"recruiter": "prolific", "completed_code": "C"}, "screened_out", ("", False, "no_code")),
        ({"recruiter": "connect", "completed_code": "C"}, "completed", ("C", False, "")),
        (
            {"recruiter": "connect", "completed_url": "https://connect.example/done"},
            "completed",
            ("", True, "return_required"),
        ),
    ],
)
def test_build_exit_omits_codes_unknown_to_service(options, outcome, expected):
    study = Study(**options)
    finisher = Participant(code="RUNCODE", completion_code=study.completed_code)
    result = recruiting.build_exit(
        study, outcome, "ann", None if outcome != "completed" else finisher
    )
    assert (result.code, bool(result.url), result.instruction) == expected
