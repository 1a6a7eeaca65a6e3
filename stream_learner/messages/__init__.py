"""The wire formats of a stream. Imports neither numba nor River, so that a client starts quickly."""
