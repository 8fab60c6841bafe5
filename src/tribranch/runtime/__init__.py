"""What a task runs on: installing its dependencies."""
