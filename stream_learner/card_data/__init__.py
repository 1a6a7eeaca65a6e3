"""Recognizes card numbers, security codes, PINs and track data. Nothing here needs the hash key."""
