"""The dashboard: a public page that contains no data, and the authenticated panels that fill it."""
