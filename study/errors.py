from attacks.errors import UserError


class StudyError(UserError):
    """An invalid study, input file or request."""
