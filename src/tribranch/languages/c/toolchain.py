"""The C and C++ compilers, CMake, and the frameworks of tests that a project may expect the system to have."""

from tribranch.languages.toolchain import Tool, Toolchain
from tribranch.repo.tree import Tree


class CToolchain(Toolchain):
    tools = (
        Tool("cc", ("gcc", "gxx"), "cc -dumpversion", "14", precision=1),
        Tool("cmake", ("cmake",), "cmake --version", "3.31"),
        Tool("make", ("make",), "make --version", "4", precision=1),
        Tool("gtest", ("gtest", "gmock")),
        Tool("catch2", ("catch2",)),
    )
    setup_inputs = ("CMakeLists.txt",)
    compiled_suffixes = (".so", ".o", ".a")

    def products(self, tree: Tree) -> list[str]:
        return (
            ["/build/", "/build[-_]*/", "/_build/", "/cmake-build*/", "CMakeFiles/"]
            if "CMakeLists.txt" in tree
            else []
        )
