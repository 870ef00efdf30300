"""The handover of a run from one page load (visit) to another.

The active visit has the images of the next LOOKAHEAD trials, and may show them while offline. Only
its closing message tells how many it did show, so a visit that asks to resume waits for that.
After HANDOVER_TIMEOUT, every trial that may have been shown is abandoned, and never issued again.
"""

from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from study.models import Participant
from study.trials import queries
from study.trials.schemas import MAX_TEXT_LENGTH, SyncRequest

# How many trials a browser may fetch beyond its stored answers, and so take while offline.
LOOKAHEAD = 5
# A page that waits for input asks this often whether its visit is still active.
POLL_INTERVAL = timedelta(seconds=4)
# Longer than a default trial plus POLL_INTERVAL, so that a connected visit closes in time.
HANDOVER_TIMEOUT = timedelta(seconds=12)


class AbandonedTrials(NamedTuple):
    positions: range = range(0)
    interruption: str = ""
    # The visit whose late answers to these trials are still accepted.
    visit: str = ""


def update_active_visit(
    participant: Participant, message: SyncRequest, browser: str
) -> AbandonedTrials:
    """Apply `message.close` or `message.resume`, and advance past the trials that it abandons."""
    if message.visit == participant.visit:
        # A visit's stored answers precede its `shown` count by at most one trial.
        shown_count = min(message.shown, participant.trials_done + 1, participant.trials_planned)
        participant.trials_shown = max(
            participant.trials_shown, participant.trials_done, shown_count
        )
        if message.close:
            _set_active_visit(participant, "")
            return AbandonedTrials(_skip_trials(participant, participant.trials_shown), "reloaded")
    elif message.resume:
        return _take_over_run(participant, message, browser)
    return AbandonedTrials()


def _take_over_run(participant: Participant, message: SyncRequest, browser: str) -> AbandonedTrials:
    previous_visit = participant.visit
    # After a restore from a backup, the browser has shown more trials than the database knows.
    shown_count = max(participant.trials_shown, message.shown)
    if previous_visit:
        now = timezone.now()
        participant.handover_requested_at = participant.handover_requested_at or now
        if now - participant.handover_requested_at < HANDOVER_TIMEOUT:
            return AbandonedTrials()
        # The page gets past a test drive only once the server has acknowledged it.
        in_test_drives = participant.trials_done < len(queries.list_test_drives(participant))
        issued_count = 1 if in_test_drives else LOOKAHEAD
        shown_count = max(shown_count, participant.trials_done + issued_count)

    _set_active_visit(participant, message.visit)
    browser_names = dict.fromkeys([*participant.browser.split("; "), browser])
    participant.browser = "; ".join(filter(None, browser_names))[:MAX_TEXT_LENGTH]
    return AbandonedTrials(_skip_trials(participant, shown_count), "moved", previous_visit)


def _set_active_visit(participant: Participant, visit: str) -> None:
    participant.visit = visit
    participant.handover_requested_at = None


def _skip_trials(participant: Participant, position: int) -> range:
    """Advance `trials_done` to `position`, and return the positions in between."""
    first_position = participant.trials_done
    participant.trials_done = max(first_position, min(position, participant.trials_planned))
    participant.trials_shown = participant.trials_done
    return range(first_position, participant.trials_done)
