"""The steps that process one batch of messages. No step writes to storage."""
