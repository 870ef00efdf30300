"""Transactions, raw SQL and the image store."""
