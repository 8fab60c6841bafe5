"""Every module in this folder is imported, and its scenarios are registered."""
