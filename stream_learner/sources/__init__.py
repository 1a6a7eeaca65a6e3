"""Converts files, frames and iterables to message batches.

`inputs` and `files` yield blocks of raw columns. `table` parses and validates the blocks with `columns`.
`dataset` adds the labels and the spec, and `label_schedule` puts events and labels in arrival order.
"""
