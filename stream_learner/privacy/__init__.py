"""Masks card data in messages and specs, and matches the value of an erasure."""
