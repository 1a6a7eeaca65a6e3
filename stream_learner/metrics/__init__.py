"""The documents that a stream publishes, built from its state."""
