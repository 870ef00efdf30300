"""The models under attack, and the loaders of their weights."""
