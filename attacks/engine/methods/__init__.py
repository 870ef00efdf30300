"""The built-in attacks: one `Attack` subclass for each spec in `BUILT_IN_SPECS`."""
