"""The documented HTTP routes."""
