"""Validating the completion code and URL, on which a participant's payment depends."""

import re
from collections.abc import Mapping

from study.models import Study


def find_exit_errors(recruiter: str, code: str, url: str) -> dict[str, str]:
    """Return an error for each option that would leave a participant who finishes unpaid."""
    match recruiter:
        case Study.Recruiter.PROLIFIC if not code:
            message = "Set completed_code to the completion code that Prolific gave you."
            return {"completed_code": message}
        case Study.Recruiter.CONNECT if not code and not url:
            message = (
                "Set completed_url to the redirect URL, or completed_code to the completion code, "
                "that CloudResearch Connect gave you."
            )
        case Study.Recruiter.SONA if not url:
            message = "Set completed_url to the completion address that SONA gave you."
        case Study.Recruiter.SONA if "{id}" not in url:
            message = "SONA grants credit only if completed_url ends in survey_code={id}."
        case _:
            return {}
    return {"completed_url": message}


def find_exit_edit_errors(study: Study, values: Mapping[str, str]) -> dict[str, str]:
    """Validate the new `completed_code` and `completed_url` in `values` for an opened `study`."""
    code = values["completed_code"]
    url = values["completed_url"]
    if (code, url) == (study.completed_code, study.completed_url):
        return {}
    errors = find_exit_errors(study.recruiter, code, url)
    if study.recruiter == Study.Recruiter.PROLIFIC and code:
        match = re.search(r"[?&]cc=([^&#]*)", url)
        if "://" in code or " " in code:
            errors["completed_code"] = "Enter only Prolific's code, with no address or spaces."
        elif match and match[1] not in (code, "{code}"):
            errors["completed_url"] = f"This address submits the code {match[1]}, not {code}."
    for name in ("completed_code", "completed_url"):
        if getattr(study, name) and not values[name]:
            errors[name] = (
                "The study has been opened, so this can be replaced but not emptied. "
                f"It is {getattr(study, name)}."
            )
    return errors
