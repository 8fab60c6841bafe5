"""What is known of a project's tasks, and choosing among them by that."""
