"""Amounts are whole cents."""


def split(cents, people):
    """One share for each person."""
    return [cents // people] * people


def show(cents):
    return f"{cents / 100:.2f}"
