"""Suggests decision rules, from the archived events that a stream got wrong."""
