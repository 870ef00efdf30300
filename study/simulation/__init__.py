"""Simulated participants, in process or over HTTP."""
