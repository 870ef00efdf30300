"""A study's main page, with its status and next step, and the actions of its buttons."""

from urllib.parse import urlencode

from django.contrib import messages
from django.db.models import Count
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from attacks.specs import get_attack_families
from study.admin.view_helpers import redirect_to_dashboard, render_admin_page
from study.authoring import attack_settings, photos, studies
from study.data_collection import lifecycle, progress
from study.errors import StudyError
from study.generation import estimates, image_repair
from study.generation.pairs import get_generation_status
from study.jobs import queue
from study.jobs.workers import get_live_workers
from study.models import Job, Participant, Study
from study.simulation import in_process
from study.trials import links, tokens

# Limits the duration of the request. The `rehearse` command has no limit.
MAX_SIMULATED_PARTICIPANTS = 300


def show_dashboard(request: HttpRequest, study: Study) -> HttpResponse:
    statuses = get_generation_status(study)
    workers = list(get_live_workers())
    quotas = progress.get_setting_quotas(study)
    photo_counts = study.photos.aggregate(total=Count("pk"), labelled=Count("label"))
    test_drive_ids, catch_ids = photos.get_reserved_photo_ids(study)
    expected_count = sum(status.expected_count for status in statuses)
    generated_count = sum(status.generated_count for status in statuses)
    pending_count = sum(status.pending_count for status in statuses)
    required_count = progress.count_required_participants(study, quotas)
    participant_counts = progress.count_participants(study)
    steps = {
        "photos": photo_counts["total"] > 0,
        "settings": bool(statuses),
        "pairs": generated_count == expected_count,
        "launch": study.frozen,
        "collect": study.state == Study.State.CLOSED or not required_count,
        "report": False,
    }
    context = {
        "next_step": next(step for step, is_complete in steps.items() if not is_complete),
        "photo_counts": photo_counts,
        "test_drive_count": len(test_drive_ids),
        "catch_count": len(catch_ids),
        "has_main_photos": not photos.describe_photo_shortage(study),
        "calibration_count": study.calibration_photos.count(),
        "families": get_attack_families(),
        "rows": [(status, quotas.get(status.setting.pk)) for status in statuses],
        "expected_count": expected_count,
        "generated_count": generated_count,
        "pending_count": pending_count,
        "missing_count": expected_count - generated_count - pending_count,
        "workers": workers,
        "remaining_time": estimates.estimate_remaining_time(statuses, workers),
        "validation": None if study.state == Study.State.OPEN else lifecycle.validate_study(study),
        "study_url": links.build_study_url(study, request.build_absolute_uri("/").rstrip("/")),
        "participant_counts": participant_counts,
        "required_count": required_count,
        "unfilled_count": max(0, required_count - participant_counts["active"]),
        "default_simulated_count": min(max(required_count, 10), MAX_SIMULATED_PARTICIPANTS),
        "max_simulated_count": MAX_SIMULATED_PARTICIPANTS,
        "has_simulated_participants": study.participants.filter(kind="simulated").exists(),
        "forecast": None,
    }
    if not study.frozen:
        # Imported lazily, because scipy would slow down the start of every command.
        from study.reports import forecast, planner

        if design := forecast.get_design(study):
            context["forecast"] = forecast.build_forecast(design, study.get_analysis_options())
            context["planner_query"] = urlencode(planner.get_plan_values(study, design))
    return render_admin_page(request, "dashboard", study, study.title, **context)


@require_POST
def run_action(request: HttpRequest, study: Study, action: str) -> HttpResponse:
    match action:
        case "generate":
            damaged_count, queued_count = image_repair.queue_pairs(study)
            if damaged_count:
                messages.warning(
                    request, f"The images of {damaged_count} pair(s) are missing or damaged."
                )
            if queued_count or damaged_count:
                messages.success(request, f"Queued {queued_count} pairs.")
            else:
                messages.success(request, "All stored images are intact. Queued 0 pairs.")
        case "cancel":
            queue.cancel_study_jobs(study, Job.Kind.GENERATE)
            messages.success(request, "Cancelled the pairs that were not yet made.")
        case "discard":
            attack_settings.discard_pairs(study, study.settings.all())
            messages.success(request, "Discarded all pairs.")
        case "forget-calibration":
            photos.delete_calibration_photos(study)
            messages.success(request, "Removed the calibration photos.")
        case "open":
            lifecycle.open_study(study)
            messages.success(request, "The study is open.")
        case "close":
            lifecycle.close_study(study)
            messages.success(request, "Nobody new can join. Those who have begun can finish.")
        case "clone":
            study = studies.clone_study(study)
            messages.success(
                request,
                f"This is the copy, '{study.slug}'. "
                "Give it its own title, codes and addresses under Options.",
            )
        case "rehearse":
            count_text = request.POST.get("participants", "")
            if not (count_text.isdecimal() and 1 <= int(count_text) <= MAX_SIMULATED_PARTICIPANTS):
                raise StudyError(f"Rehearse with 1 to {MAX_SIMULATED_PARTICIPANTS} participants.")
            in_process.simulate_participants(study, int(count_text))
            return redirect(reverse("admin:report", args=[study.pk]) + "?simulated")
        case _:
            raise Http404
    return redirect_to_dashboard(study)


def start_preview(request: HttpRequest, study: Study) -> HttpResponse:
    access_token = tokens.sign_access_token(study, Participant.Kind.PREVIEW)
    return redirect(f"{reverse('participate', args=[study.slug])}#pass={access_token}")
