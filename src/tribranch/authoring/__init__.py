"""Making tasks, and finding out whether they are sound.

`pipeline.py` is the one loop that makes tasks. What it makes them from is in `sources/`.
"""
