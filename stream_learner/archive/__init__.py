"""The SQL archive of every event and decision. No other package knows SQL."""
