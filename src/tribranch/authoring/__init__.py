"""Making tasks, and finding out whether they are sound."""

MAX_SIZE = 400
"""Mining drops a commit that changes more lines of source than this, unless it is told another limit."""
DELETED = "was a task, which you deleted"
