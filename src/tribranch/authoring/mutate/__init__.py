"""Tasks from injected bugs. They need a Python repository with tests, and no history or model."""
