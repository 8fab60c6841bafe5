"""Making tasks, and finding out whether they are sound.

`pipeline.py` is the one loop that makes tasks. What it makes them from is in `sources/`.
"""

MAX_SIZE = 400
"""Mining drops a commit that changes more lines of source than this, unless it is told another limit."""
