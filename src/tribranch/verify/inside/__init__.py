"""Programs that run in the test sandbox, under the project's Python. They import nothing of ours."""
