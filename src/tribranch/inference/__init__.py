"""Finding a runtime for a task, by trying the recipes that its language proposes."""
