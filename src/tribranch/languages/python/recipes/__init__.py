"""Python: what a project declares, the ways to set it up, and the search among those."""
