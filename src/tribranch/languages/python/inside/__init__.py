"""Programs that run in the test sandbox, under the project's Python. They import nothing of ours.

That Python may be as old as 3.6, so annotations that it cannot evaluate are quoted.
"""
