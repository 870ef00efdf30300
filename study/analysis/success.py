from collections.abc import Iterable


def compute_success_rate(outcomes: Iterable[tuple[int, int]]) -> float | None:
    """Return the mean success of (success, already_fooled), ignoring already fooled photos."""
    attempts = [success for success, already_fooled in outcomes if not already_fooled]
    return sum(attempts) / len(attempts) if attempts else None
