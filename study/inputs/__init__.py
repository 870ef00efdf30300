"""Parsing and validating users' input files, without the database."""
