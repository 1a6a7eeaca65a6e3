"""Readers that convert data files of each format to blocks of columns."""
