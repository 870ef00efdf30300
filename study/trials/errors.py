"""Errors in a participant's request. The views map them to HTTP statuses."""


class AccessDeniedError(Exception):
    """A token or secret is invalid, or does not cover what was requested."""


class StudyNotFoundError(Exception):
    """No study has the requested slug."""
