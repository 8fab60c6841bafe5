"""Limits on a whole sandbox: by cgroups where we may make them, and otherwise by watching."""
