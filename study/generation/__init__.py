"""Queuing generation and defence jobs, and storing their results."""
