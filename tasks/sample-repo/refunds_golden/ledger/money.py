"""Amounts are whole cents."""


def split(cents, people):
    """One share for each person."""
    share, extra = divmod(cents, people)
    return [share + (index < extra) for index in range(people)]


def show(cents):
    return f"{cents / 100:.2f}"
