"""A user's project: its Environment, and the loading of its code and task files."""
