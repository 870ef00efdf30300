"""The page that queues, cancels and lists the evaluations of defences and transfer."""

import re

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from attacks.errors import UserError
from attacks.specs.defences import DEFENCES, PAPER_DEFENCE_NAMES, TRANSFER_PREFIX, parse_defence
from study.admin.view_helpers import render_admin_page
from study.errors import StudyError
from study.generation import evaluations
from study.jobs import queue, workers
from study.models import Job, Study
from study.reports.defences import summarise_study_defences


def show_defences(request: HttpRequest, study: Study) -> HttpResponse:
    photo_count = min(map(len, evaluations.get_threshold_digests(study).values()), default=0)
    defences = DEFENCES.values()
    unavailable = [defence for defence in defences if defence.min_photo_count > photo_count]
    selected_names = [name for name in PAPER_DEFENCE_NAMES if DEFENCES[name] not in unavailable]
    if "cancel" in request.POST:
        queue.cancel_study_jobs(study, Job.Kind.EVALUATE)
        messages.success(request, "Cancelled the evaluations that had not finished.")
        return redirect(request.path)
    if request.method == "POST":
        try:
            _queue_evaluations(request, study, photo_count)
            return redirect(request.path)
        except UserError as error:
            messages.error(request, str(error))
            selected_names = request.POST.getlist("defence")
    return render_admin_page(
        request,
        "defences",
        study,
        "Defences and transfer",
        choices=[(defence, defence.name in selected_names) for defence in defences],
        photo_count=photo_count,
        unavailable_defences=unavailable,
        status=queue.get_queue_status(study, Job.Kind.EVALUATE),
        has_worker=workers.get_live_workers().exists(),
        rows=summarise_study_defences(study),
    )


def _queue_evaluations(request: HttpRequest, study: Study, photo_count: int) -> None:
    model_names = re.findall(r"[^\s,;]+", request.POST.get("transfer", ""))
    names = request.POST.getlist("defence") + [TRANSFER_PREFIX + name for name in model_names]
    if not names:
        raise StudyError("Tick a defence or name a classifier first.")
    requested = list(map(parse_defence, names))
    available = [defence for defence in requested if defence.min_photo_count <= photo_count]
    # If none is available, this raises the StudyError that names the cause.
    queued_count = evaluations.queue_missing_evaluations(study, available or requested)
    messages.success(request, f"Queued {queued_count} evaluations.")
    for defence in requested:
        if defence not in available:
            messages.warning(
                request,
                f"{defence.title} was not queued: it needs {defence.min_photo_count} real photos, "
                f"and there are {photo_count}.",
            )
