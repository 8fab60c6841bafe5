"""The sizes of tasks, in lines of code."""

SMALLEST_FEATURE = 50
"""Lines of code. `carve` takes no smaller one unless it is told to."""
_UPPER_ENDS = (10, 50, 200)
BANDS = ("1 to 10", "11 to 50", "51 to 200", "over 200")


def band_of(size: int | None) -> str | None:
    """`size` is in lines of code."""
    return None if size is None else BANDS[sum(size > end for end in _UPPER_ENDS)]
