READING_MINUTES = 1.5
# The fixation cross before each exposure, and the response after it.
TRIAL_OVERHEAD_SECONDS = 1.7


def estimate_minutes(trial_count: int, exposure_ms: int) -> float:
    return READING_MINUTES + trial_count * (exposure_ms / 1000 + TRIAL_OVERHEAD_SECONDS) / 60
