"""Globs for the names of JavaScript's tests, and of what configures or extends their runners."""

import re

TEST_FILE = re.compile(r"([._-]test|\.spec|(^|/)test(-[^/]*)?|(^|/)(tests?|__tests__)/[^/]+)\.[cm]?[jt]sx?$")
_TESTS = ("*.test.*s", "*.test.*sx", "*.spec.*s", "*.spec.*sx", "*_test.*js", "*-test.*js", "test-*.*js")
_FOLDERS = ("__tests__", "__mocks__", "__snapshots__", "node_modules")
_INSTALLERS = (
    "package.json",
    "package-lock.json",
    ".npmrc",
    ".yarnrc*",
    ".pnpmfile.*",
    "pnpm-workspace.yaml",
)
_JEST = ("jest.config.*", "jest.*.config.*", "jest[.-]setup.*", "jest[.-]preset.*", "setupTests.*", "*.snap")
_VITEST = (
    "vitest.config.*",
    "vitest.*.config.*",
    "vitest.workspace.*",
    "vitest.projects.*",
    "vitest[.-]setup.*",
)
_MOCHA = (".mocharc*", "mocha.opts")
_COMPILERS = ("vite.config.*", "babel.config.*", ".babelrc*", ".swcrc", "tsconfig*.json")

OF_NODE = (*_TESTS, "test.*js", *_FOLDERS, *_INSTALLERS, "node.config.json")
OF_FRAMEWORKS = (*OF_NODE, *_JEST, *_VITEST, *_MOCHA, *_COMPILERS)
"""Under a framework, a compiler rewrites the tests."""
