"""Drives the pipeline for `replay` and the worker, and saves and restores the learners."""
