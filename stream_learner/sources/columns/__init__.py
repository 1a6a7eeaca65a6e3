"""Parsers that convert a raw column to numbers, categories, labels or times."""
