"""Evaluating pairs under a defence, or on another classifier."""
