"""The participant's page: every screen's text, and the configuration of its script."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.http import require_safe

from study.authoring import texts
from study.models import Study
from study.trials import enrolment, handover, links, queries, recruiting, stimuli
from study.trials.schemas import MAX_ANSWERS_PER_MESSAGE
from study.views.participant import wrap_participant_view

PAUSE_TEXTS = ("main_trials", "pause", "interrupted", "resumed")
DISPLAY_TEXTS = ("small_screen", "turn_device", "small_device", "zoomed")
EXIT_TEXTS = (*recruiting.EXIT_OPTION_PREFIXES, "no_id", "invalid_id", "no_code", "return_required")
WITHDRAWAL_TEXTS = ("withdraw", "withdraw_finished", "withdraw_by_researcher")
RIGHT_TO_LEFT_LANGUAGES = {"ar", "ckb", "dv", "fa", "he", "ps", "sd", "ug", "ur", "yi"}


@wrap_participant_view
@require_safe
@xframe_options_exempt
def show_page(request: HttpRequest, slug: str) -> HttpResponse:
    study = queries.get_study_by_slug(slug)
    source_texts = enrolment.build_study_texts(study)
    html_texts = texts.render_texts(source_texts)
    language = source_texts["language"].replace("_", "-").partition("-")[0].casefold()
    groups = {
        "pauses": PAUSE_TEXTS,
        "display_advice": DISPLAY_TEXTS,
        "exit_texts": EXIT_TEXTS,
        "withdrawal_texts": WITHDRAWAL_TEXTS,
        "answer_buttons": study.get_protocol().answers,
    }
    context = {
        "study": study,
        "config": _build_page_config(study, request.META.get("QUERY_STRING", "")),
        "text": html_texts,
        "language": source_texts["language"],
        "direction": "rtl" if language in RIGHT_TO_LEFT_LANGUAGES else "ltr",
        **{group: [(key, html_texts[key]) for key in keys] for group, keys in groups.items()},
    }
    return render(request, "study/participate.html", context)


def _build_page_config(study: Study, query_string: str) -> dict[str, Any]:
    recruiter_id, parameters = links.read_parameters(study, links.parse_query(query_string))
    return {
        "query": parameters,
        "recruiterId": recruiter_id,
        "isIdInvalid": bool(recruiter_id) and not links.is_storable(recruiter_id),
        **study.get_protocol().build_page_config(study),
        "breakEvery": study.break_every,
        "colourCheck": study.colour_check,
        "imageSizes": stimuli.list_image_sizes(study),
        "displayPx": study.display_px,
        "lookahead": handover.LOOKAHEAD,
        "pollIntervalMs": 1000 * handover.POLL_INTERVAL.total_seconds(),
        "maxAnswersPerMessage": MAX_ANSWERS_PER_MESSAGE,
        # These two create no run, so the page shows them without waiting for the server.
        "declined": asdict(recruiting.build_exit(study, "declined", recruiter_id)),
        "screenedOut": asdict(recruiting.build_exit(study, "screened_out", recruiter_id)),
    }
