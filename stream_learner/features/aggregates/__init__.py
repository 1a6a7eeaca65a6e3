"""The state that a profile keeps for each key, and the kernel that updates it."""
