"""Feature values, their conversion to rows, and the features that profiles derive from earlier events."""
