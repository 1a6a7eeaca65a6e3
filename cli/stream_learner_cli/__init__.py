"""The `stream-learner` command."""
