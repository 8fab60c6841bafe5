"""Globs for the names of tests, and of what configures or extends each family of test runners."""

PYTHON_FILES = (
    *("test_*.py", "*_test.py", "conftest.py", "pyproject.toml", "setup.cfg", "tox.ini"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "uv.toml", ".python-version"),
    *("__snapshots__", "sitecustomize*", "usercustomize*", "*.dist-info", "*.egg-info"),
    *("*.egg", "*.egg-link"),
)
NODE_FILES = (
    *("*.test.*s", "*.test.*sx", "*.spec.*s", "*.spec.*sx", "*_test.*js", "*-test.*js", "test-*.*js"),
    *("test.*js", "__tests__", "__mocks__", "__snapshots__", "node.config.json", "node_modules"),
    *("package.json", "package-lock.json", ".npmrc", ".yarnrc*", ".pnpmfile.*", "pnpm-workspace.yaml"),
)
FRAMEWORK_FILES = (
    *("jest.config.*", "jest.*.config.*", "jest[.-]setup.*", "jest[.-]preset.*", "setupTests.*", "*.snap"),
    *("vitest.config.*", "vitest.*.config.*", "vitest.workspace.*", "vitest.projects.*", "vitest[.-]setup.*"),
    *("vite.config.*", ".mocharc*", "mocha.opts", "babel.config.*", ".babelrc*", ".swcrc", "tsconfig*.json"),
)
"""Jest, Vitest and Mocha, and the compilers that rewrite their tests."""
JVM_FILES = (
    *("pom.xml", ".mvn", "mvnw", "*.gradle", "*.gradle.kts", "gradle.properties", "gradlew", "buildSrc"),
    *("gradle-wrapper.*", "*.versions.toml", "*Test.java", "*Test.kt", "junit-platform.properties"),
    "testng.xml",
)
GO_FILES = ("*_test.go", "go.mod", "go.sum", "go.work", "go.work.sum")
RUST_FILES = ("Cargo.toml", ".cargo", "rust-toolchain*", "nextest.toml")
