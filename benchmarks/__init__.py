"""Measurements of speed, memory and accuracy, with baselines for comparison."""
