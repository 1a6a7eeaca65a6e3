"""Erases a value from a stream, in short steps between its other input."""
