"""Runners for any language, and the stream that our own reporters send."""
