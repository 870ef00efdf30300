"""The participants to pay, and reconciliation of Prolific's export with the stored runs."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, NamedTuple

from django.db.models import Value
from django.db.models.functions import Coalesce, NullIf

from study.data_collection import progress
from study.inputs.tables import Table
from study.models import Participant, Study
from study.storage.transactions import open_write_transaction
from study.trials import identities, quotas

EXPORT_COLUMNS = {
    "id": ["Participant id"],
    "code": ["Completion code", "entered code"],
    "status": ["Status"],
}
# Each group's title and the action to take, by the id of its element on the page.
GROUPS = {
    "agreeing": ("Finished, with the completion code", "Approve them."),
    "data-without-codes": (
        "Finished, without the completion code",
        "Approve them: they did the work. If their submission timed out, pay them by hand.",
    ),
    "returned-with-data": (
        "Returned, but their answers are stored",
        "Returning is a withdrawal. They no longer count and are not listed for approval. "
        "Erase their answers below.",
    ),
    "codes-without-data": (
        "Gave the completion code, but did not finish",
        "Write to them before you decide.",
    ),
    "submitted-without-data": (
        "Submitted without the completion code, and did not finish",
        "Ask them to return the submission.",
    ),
    "screened-out": ("Screened out", "Treat them as your screening policy says."),
    "returned": ("Returned", "Nothing to do."),
    "unsubmitted": ("Not submitted: active or timed out", "Nothing to do."),
    "missing-from-export": (
        "Finished, but not in this export",
        "Download the export again, and check that it is this study's.",
    ),
}


class Payee(NamedTuple):
    recruiter_id: str
    # The code that they were shown.
    code: str
    finished_at: datetime | None
    identity: str


class Submission(NamedTuple):
    """A row of the export. `code` and `status` are normalised for comparison."""

    recruiter_id: str
    identity: str
    code: str
    status: str


@dataclass(frozen=True)
class SubmissionGroup:
    key: str
    title: str
    action: str
    recruiter_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ReconciliationResult:
    groups: list[SubmissionGroup]
    warnings: list[str]


def list_payees(study: Study) -> list[Payee]:
    """Return the participants who finished and did not return, even if excluded or withdrawn."""
    finishers = progress.get_participants(study).filter(is_returned=False).exclude(finished_at=None)
    shown_code = Coalesce(NullIf("completion_code", Value("")), "code")
    columns = ("recruiter_id", "encrypted_recruiter_id", shown_code, "finished_at", "identity")
    return sorted(
        Payee(recruiter_id or (encrypted_id and identities.decrypt_id(encrypted_id)), *fields)
        for recruiter_id, encrypted_id, *fields in finishers.values_list(*columns)
    )


def match_prolific_export(study: Study, file: IO[bytes], name: str) -> ReconciliationResult:
    """Put each row of the export into one group, and record which runs it lists as returned."""
    table = Table(file, name, EXPORT_COLUMNS, ["id", "code"])
    submissions = [
        Submission(
            recruiter_id,
            identities.hash_recruiter_id(recruiter_id, {}),
            code.casefold(),
            re.sub(r"[\s_-]", "", status.casefold()),
        )
        for _, (recruiter_id, code, status) in table
    ]
    if "status" in table.headings:
        _record_returns(study, submissions)

    runs = {run.identity: run for run in progress.get_participants(study).defer("consent_text")}
    screened_out = set(study.screen_outs.values_list("identity", flat=True)) - runs.keys()
    # The study's code may have changed since its first finisher.
    codes = {study.completed_code, *(run.completion_code for run in runs.values())} - {""}
    completion_codes = {code.casefold() for code in codes}
    groups = {key: SubmissionGroup(key, *texts) for key, texts in GROUPS.items()}
    for submission in submissions:
        run = runs.get(submission.identity)
        is_screened_out = (
            submission.identity in screened_out
            or submission.status == "screenedout"
            or submission.code == (study.screened_out_code.casefold() or None)
            or (run is not None and run.state == Participant.State.SCREENED_OUT)
        )
        key = _select_group(submission, run, submission.code in completion_codes, is_screened_out)
        groups[key].recruiter_ids.append(submission.recruiter_id)

    exported = {submission.identity for submission in submissions}
    groups["missing-from-export"].recruiter_ids.extend(
        payee.recruiter_id
        for payee in list_payees(study)
        if payee.recruiter_id and payee.identity not in exported
    )
    non_empty_groups = [group for group in groups.values() if group.recruiter_ids]
    return ReconciliationResult(non_empty_groups, table.warnings)


def _record_returns(study: Study, submissions: list[Submission]) -> None:
    """Set `is_returned` for the exported runs. A later export can undo it."""
    submitted = {row.identity for row in submissions if row.status != "returned"}
    returned = {row.identity for row in submissions} - submitted
    states = progress.get_participants(study).values_list("pk", "identity", "is_returned")
    for pk, identity, was_returned in list(states):
        if identity in (submitted if was_returned else returned):
            with open_write_transaction():
                run = Participant.objects.select_for_update(no_key=True).get(pk=pk)
                with quotas.recompute_tallies(run):
                    run.is_returned = not was_returned
                    run.save(update_fields=["is_returned"])


def _select_group(
    submission: Submission, run: Participant | None, has_code: bool, is_screened_out: bool
) -> str:
    if submission.status == "returned":
        has_data = run and run.is_returned and run.state != Participant.State.WITHDRAWN
        return "returned-with-data" if has_data else "returned"
    if run and run.finished_at:
        return "agreeing" if has_code else "data-without-codes"
    if has_code:
        return "codes-without-data"
    if is_screened_out:
        return "screened-out"
    if submission.status in ("reserved", "active", "timedout"):
        return "unsubmitted"
    return "submitted-without-data"
