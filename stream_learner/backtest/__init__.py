"""Runs an `Engine` over historical data."""
