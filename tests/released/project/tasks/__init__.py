"""Every Python module and TOML file in this folder is loaded, and its tasks are registered."""
