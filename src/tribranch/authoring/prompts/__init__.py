"""Writing a task's prompt from what its tests showed."""
