"""The Django app: studies, their pairs, their participants and their reports."""
