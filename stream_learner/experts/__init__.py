"""Grids, their conjunctions, and pools of experts."""
