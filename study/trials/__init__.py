"""Enrolling participants, assigning their trials and recording their answers."""
