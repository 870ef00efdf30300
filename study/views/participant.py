"""The endpoints that the participant's page calls."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe
from pydantic import ValidationError
from pydantic_core import to_json
from ua_parser import parse_user_agent

from study.data_collection import withdrawals
from study.errors import StudyError
from study.models import Participant, ScreenOut
from study.storage import image_store
from study.storage.transactions import run_in_group_commit
from study.trials import answers, queries, recruiting, stimuli, tokens
from study.trials.colour_check import render_plates
from study.trials.enrolment import Enrolment
from study.trials.errors import AccessDeniedError, StudyNotFoundError
from study.trials.schemas import EnrolmentRequest, SyncRequest
from study.views.middleware import admit_enrolment

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponse]
MAX_USER_AGENT_LENGTH = 500


def wrap_participant_view(view: View) -> View:
    """Map the errors of `view` to HTTP statuses, forbid caching, and disable the CSRF check.

    No cookie identifies a participant, so a cross-site request gains nothing.
    """

    @wraps(view)
    def translate_errors(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            return view(request, **arguments)
        except ValidationError as error:
            errors = error.errors(include_url=False, include_input=False, include_context=False)
            return JsonResponse({"error": errors}, status=400)
        except AccessDeniedError:
            raise PermissionDenied from None
        except StudyNotFoundError:
            raise Http404 from None
        except StudyError as error:
            return JsonResponse({"error": str(error)}, status=409)

    return csrf_exempt(cache_control(no_store=True)(translate_errors))


@wrap_participant_view
@require_POST
def enrol_participant(request: HttpRequest, slug: str) -> HttpResponse:
    enrolment = _parse_enrolment(request, slug)
    is_rate_limited = enrolment.request.consent and enrolment.kind == Participant.Kind.REAL
    if is_rate_limited and not admit_enrolment(request):
        # The page retries, so legitimate participants are only delayed.
        return JsonResponse({"error": "Too many people have joined from this address."}, status=429)
    match enrolment.resume_or_enrol():
        case Participant() as participant:
            return _build_run_response(participant, enrolment)
        case recruiting.Exit() as study_exit:
            return JsonResponse({"exit": asdict(study_exit)})
    return JsonResponse({})


@wrap_participant_view
@require_POST
def record_screen_out(request: HttpRequest, slug: str) -> HttpResponse:
    """Count a participant who left before enrolment because their window was too small."""
    if admit_enrolment(request):
        _parse_enrolment(request, slug).record_screen_out(ScreenOut.Reason.WINDOW)
    return JsonResponse({})


@wrap_participant_view
@require_POST
def serve_plates(request: HttpRequest, slug: str) -> HttpResponse:
    return HttpResponse(render_plates(_parse_enrolment(request, slug).identity), "image/png")


@wrap_participant_view
@require_POST
def sync_run(request: HttpRequest, slug: str) -> HttpResponse:
    claims = _verify_token(request, slug)
    message = SyncRequest.model_validate_json(request.body)
    browser = _get_browser_name(request) if message.resume else ""
    state = run_in_group_commit(
        lambda: answers.apply_sync_request(queries.lock_participant(claims), message, browser)
    )
    return HttpResponse(to_json(state), "application/json")


@wrap_participant_view
@require_safe
def serve_stimulus(request: HttpRequest, slug: str, position: str) -> HttpResponse:
    try:
        content = stimuli.build_stimulus(_verify_token(request, slug), int(position))
    except image_store.MissingImageError as error:
        logger.error("%s", error)
        return HttpResponse(status=410)
    return HttpResponse(content, "application/octet-stream")


@wrap_participant_view
@require_POST
def withdraw_participant(request: HttpRequest, slug: str) -> HttpResponse:
    enrolment = _parse_enrolment(request, slug)
    participant = enrolment.find_participant()
    secret = enrolment.request.withdrawal_secret
    if not (participant and withdrawals.verify_secret(participant, secret)):
        raise PermissionDenied
    if participant.state != Participant.State.WITHDRAWN:
        participant = withdrawals.withdraw_participant_by_id(participant.pk)
    return _build_run_response(participant, enrolment)


def _verify_token(request: HttpRequest, slug: str) -> tokens.TokenClaims:
    # In a header, the token stays out of access logs and referrers.
    token = request.META.get("HTTP_AUTHORIZATION", "").removeprefix("Bearer ")
    return tokens.verify_participant_token(token, slug)


def _parse_enrolment(request: HttpRequest, slug: str) -> Enrolment:
    study = queries.get_study_by_slug(slug)
    return Enrolment(study, EnrolmentRequest.model_validate_json(request.body))


def _build_run_response(participant: Participant, enrolment: Enrolment) -> JsonResponse:
    run_exit = recruiting.get_participant_exit(participant, enrolment.recruiter_id)
    secret = enrolment.request.withdrawal_secret
    return JsonResponse(
        {
            "token": tokens.sign_participant_token(participant),
            "exit": run_exit and asdict(run_exit),
            "may_withdraw": withdrawals.verify_secret(participant, secret),
            "reference": participant.code,
        }
    )


def _get_browser_name(request: HttpRequest) -> str:
    agent = parse_user_agent(request.headers.get("User-Agent", "")[:MAX_USER_AGENT_LENGTH])
    return f"{agent.family} {agent.major or ''}".strip() if agent else "Other"
