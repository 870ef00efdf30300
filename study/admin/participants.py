"""The participants page. Recruiters' ids appear here and in payments.csv, but in no report."""

import re

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from study.admin.view_helpers import build_download_response, paginate_rows, render_admin_page
from study.data_collection import progress, withdrawals
from study.data_collection.payments import list_payees, match_prolific_export
from study.errors import StudyError
from study.models import Study
from study.reports.payments import render_payments_csv
from study.storage.transactions import open_write_transaction


def list_participants(request: HttpRequest, study: Study) -> HttpResponse:
    if request.POST.get("action") == "erase_returned":
        return _erase_returned_participants(request, study)
    reconciliation = None
    if export := request.FILES.get("export"):
        try:
            reconciliation = match_prolific_export(study, export, str(export.name))
        except StudyError as error:
            messages.error(request, str(error))
    participants = progress.get_participants(study).defer("consent_text").order_by("-pk")
    if request.GET.get("status") in progress.STATUSES:
        participants = participants.filter(status=request.GET["status"])
    if query := request.GET.get("q", "").strip():
        condition = Q(recruiter_id__iexact=query) | Q(code__iexact=query)
        if pseudonym := re.fullmatch(r"[pP]([0-9]{1,18})", query):
            condition |= Q(pk=pseudonym[1])
        participants = participants.filter(condition)
    return render_admin_page(
        request,
        "participants",
        study,
        "Participants",
        page=paginate_rows(request, participants.prefetch_related("setting"), 100),
        participant_counts=progress.count_participants(study),
        screen_out_counts=progress.count_screen_outs(study),
        payable_ids=[payee.recruiter_id for payee in list_payees(study) if payee.recruiter_id],
        reconciliation=reconciliation,
    )


def _erase_returned_participants(request: HttpRequest, study: Study) -> HttpResponse:
    returned = progress.get_participants(study).filter(status="returned")
    ids = list(returned.values_list("pk", flat=True))
    if request.POST.get("count", "").strip() != str(len(ids)):
        messages.error(request, f"Nothing was erased. Type {len(ids)} to confirm.")
    else:
        with open_write_transaction():
            for participant_id in ids:
                withdrawals.withdraw_participant_by_id(participant_id)
        messages.success(request, f"Erased the answers and ids of {len(ids)} participant(s).")
    return redirect("admin:participants", study.pk)


def download_payments(request: HttpRequest, study: Study) -> HttpResponse:
    return build_download_response(f"{study.slug}-payments.csv", render_payments_csv(study))


@require_POST
def erase_participant(request: HttpRequest, study: Study, participant_id: int) -> HttpResponse:
    """Withdraw a participant at their request, if the POST confirms their pseudonym."""
    participant = get_object_or_404(study.participants, pk=participant_id)
    if request.POST.get("pseudonym", "").strip() != participant.pseudonym:
        messages.error(request, f"Nothing was erased. Type {participant} to confirm.")
    elif withdrawals.withdraw_participant_by_id(participant.pk).encrypted_recruiter_id:
        messages.success(request, f"The answers of {participant} are erased. They stay payable.")
    else:
        messages.success(request, f"The answers and id of {participant} are erased.")
    return redirect("admin:participants", study.pk)


@require_POST
def remove_recruiter_ids(request: HttpRequest, study: Study) -> HttpResponse:
    try:
        if request.POST.get("slug", "").strip() != study.slug:
            raise StudyError(f"No id was removed. Type {study.slug} to confirm.")
        removed_count = withdrawals.remove_recruiter_ids(study)
        messages.success(request, f"Removed the ids of {removed_count} participant(s).")
    except StudyError as error:
        messages.error(request, str(error))
    return redirect("admin:participants", study.pk)
