class UserError(Exception):
    """An error that the user can fix. The message names the cause and the remedy."""


class AttackError(UserError):
    """Invalid input to the `attacks` library: a photo, a setting, a model or a device."""
