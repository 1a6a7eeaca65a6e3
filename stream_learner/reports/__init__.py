"""Figures, status checks, text and templates that the dashboard, the HTML report and the terminal share."""
