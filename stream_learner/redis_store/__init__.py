"""The only code that knows Redis: keys, scripts and connections."""
