"""The study's link: building it for a recruiting service, and reading an id from it."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qsl

from django.conf import settings
from django.urls import reverse

from study.models import Study
from study.trials.schemas import MAX_TEXT_LENGTH

ID_PARAMETER = "id"
# Other tools' names for ID_PARAMETER, normalised as in `_normalise_name`.
ID_ALIASES = ("participant", "subjectid", "responseid")
MAX_UNREAD_NAMES = 10

# The first parameter is the participant's id. Each maps to the service's placeholder, if any.
SERVICE_PARAMETERS: dict[str, Mapping[str, str]] = {
    Study.Recruiter.LINK: {ID_PARAMETER: ""},
    Study.Recruiter.PROLIFIC: {
        name: f"{{{{%{name}%}}}}" for name in ("PROLIFIC_PID", "STUDY_ID", "SESSION_ID")
    },
    Study.Recruiter.CONNECT: dict.fromkeys(["participantId", "assignmentId", "projectId"], ""),
    Study.Recruiter.SONA: {"survey_code": "%SURVEY_CODE%"},
}
MECHANICAL_TURK_PARAMETERS = ("workerId", "assignmentId", "hitId")

# Values that many participants would share: a template that was not filled in, or a missing value.
# U+FFFD remains of a placeholder such as %CANDIDATE%, whose start was decoded as an escape.
UNFILLED_VALUE = re.compile(
    r"|.*(\{\{|\$\{|\ufffd).*|%\w+%|\{%?\w+%?\}|\[\w+\]|<\w+>"
    r"|null|NULL|nil|None|NaN|undefined|\[object Object\]"
)
# A service that appends "?name=value" to a link with a query, or escapes its "&" for HTML.
MALFORMED_SEPARATOR = re.compile(r"(\?|&amp;)(?=\w+=)")


def build_study_url(study: Study, origin: str) -> str:
    """Return the participants' URL, with the placeholders that the service fills in."""
    placeholders = SERVICE_PARAMETERS[study.recruiter]
    query = "&".join(f"{name}={value}" for name, value in placeholders.items() if value)
    path = reverse("participate", args=[study.slug])
    return f"{settings.PUBLIC_URL or origin}{path}{'?' if query else ''}{query}"


def parse_query(query_string: str) -> list[tuple[str, str]]:
    return parse_qsl(MALFORMED_SEPARATOR.sub("&", query_string), keep_blank_values=True)


def read_parameters(study: Study, query: Iterable[tuple[str, str]]) -> tuple[str, dict[str, str]]:
    """Return the participant's id, and the service's parameters under their documented names.

    Without an id, return the names in `query` with empty values, for the researcher to see.
    """
    query = list(query)
    values = {
        _normalise_name(name): value.strip()
        for name, value in query
        if not UNFILLED_VALUE.fullmatch(value.strip())
    }
    for id_name, *other_names in _list_accepted_parameters(study):
        if recruiter_id := values.get(_normalise_name(id_name)):
            parameters = {name: values.get(_normalise_name(name), "") for name in other_names}
            parameters = {name: value for name, value in parameters.items() if is_storable(value)}
            stored_name = ID_PARAMETER if id_name in ID_ALIASES else id_name
            return recruiter_id, {stored_name: recruiter_id} | parameters
    names = [name for name, _ in query if is_storable(name)]
    return "", dict.fromkeys(names[:MAX_UNREAD_NAMES], "")


def is_storable(value: str) -> bool:
    return 0 < len(value) <= MAX_TEXT_LENGTH and min(value) >= " "


def _list_accepted_parameters(study: Study) -> list[Iterable[str]]:
    if study.recruiter != Study.Recruiter.LINK:
        return [SERVICE_PARAMETERS[study.recruiter]]
    # An open link that was pasted into a service or a survey tool still identifies participants.
    aliases = ([alias] for alias in ID_ALIASES)
    return [*SERVICE_PARAMETERS.values(), MECHANICAL_TURK_PARAMETERS, *aliases]


def _normalise_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())
