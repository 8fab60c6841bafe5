"""A test's id, such as `tests/test_cart.py::TestTotal::test_empty[3]`, and its parts."""

from typing import Self

SEPARATOR = "::"


class TestId(str):
    """Every runner names a test by its container, any groups around it, and its own name, with `::` between.

    It is equal to its text, so it finds its test wherever ids are plain strings, as in a report or a verdict.
    Where a test's cases begin differs from runner to runner: see `Runner.family`.
    """

    __slots__ = ()
    __test__ = False  # pytest would collect it, for its name

    @classmethod
    def of(cls, *parts: str) -> Self:
        return cls(SEPARATOR.join(parts))

    @property
    def parts(self) -> list[str]:
        return self.split(SEPARATOR)

    @property
    def container(self) -> str:
        """The file, module or package that holds the test."""
        return self.partition(SEPARATOR)[0]

    @property
    def qualified_name(self) -> str:
        """All but the container."""
        return self.partition(SEPARATOR)[2]

    @property
    def parent(self) -> str:
        """All but the last part."""
        return self.rpartition(SEPARATOR)[0]

    @property
    def name(self) -> str:
        """The last part."""
        return self.rpartition(SEPARATOR)[2]

    @property
    def is_container(self) -> bool:
        """A file that is skipped whole, or does not load, is reported in place of its tests."""
        return SEPARATOR not in self
