"""Converts plain data from older storage formats. No other package knows an older format."""
