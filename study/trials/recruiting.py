"""A participant's exit: the code, the return URL and the instruction for each outcome."""

from dataclasses import dataclass
from urllib.parse import quote

from study.models import Participant, Study

PROLIFIC_EXIT_URL = "https://app.prolific.com/submissions/complete?cc={code}"

# Which of the study's three codes and URLs each outcome uses.
EXIT_OPTION_PREFIXES = {
    "completed": "completed",
    "screened_out": "screened_out",
    "declined": "stopped",
    "withdrawn": "stopped",
    "full": "stopped",
    "closed": "stopped",
}
OUTCOMES_BY_STATE: dict[str, str] = {
    Participant.State.FINISHED: "completed",
    Participant.State.SCREENED_OUT: "screened_out",
    Participant.State.WITHDRAWN: "withdrawn",
}


@dataclass(frozen=True)
class Exit:
    # `outcome` and `instruction` are keys of the study's texts.
    outcome: str
    code: str = ""
    url: str = ""
    instruction: str = ""


def build_exit(
    study: Study,
    outcome: str,
    recruiter_id: str = "",
    finished_participant: Participant | None = None,
) -> Exit:
    """Build the exit for `outcome`. A finished participant keeps their code if they withdraw."""
    if finished_participant:
        code = finished_participant.completion_code
        run_code = finished_participant.code
        url = study.completed_url
    else:
        code = getattr(study, f"{EXIT_OPTION_PREFIXES[outcome]}_code")
        run_code = ""
        url = getattr(study, f"{EXIT_OPTION_PREFIXES[outcome]}_url")
    if code and not url and study.recruiter == Study.Recruiter.PROLIFIC:
        url = PROLIFIC_EXIT_URL
    url = url.replace("{code}", quote(code or run_code, safe=""))
    url = url.replace("{id}", quote(recruiter_id, safe=""))
    if study.recruiter == Study.Recruiter.LINK:
        return Exit(outcome, code or run_code, url)
    # A service does not know `run_code`, and SONA takes no code at all.
    if study.recruiter == Study.Recruiter.SONA and url:
        code = ""
    if code:
        return Exit(outcome, code, url)
    return Exit(outcome, "", url, "return_required" if url else "no_code")


def get_participant_exit(participant: Participant, link_id: str = "") -> Exit | None:
    """Return None while there are trials left. `link_id` replaces an id that was erased."""
    study = participant.study
    recruiter_id = participant.recruiter_id or link_id
    outcome = OUTCOMES_BY_STATE.get(participant.state)
    if not outcome:
        return None
    if not participant.finished_at:
        return build_exit(study, outcome, recruiter_id)
    if participant.kind != Participant.Kind.REAL:
        return Exit(outcome, participant.kind.upper())
    return build_exit(study, outcome, recruiter_id, participant)
