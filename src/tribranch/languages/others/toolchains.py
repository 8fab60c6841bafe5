"""The little that is known of how these languages install and build."""

from tribranch.languages.toolchain import Toolchain


class RubyToolchain(Toolchain):
    setup_inputs = ("Gemfile",)


class JvmToolchain(Toolchain):
    etc = ("java*", "maven")
    setup_inputs = ("pom.xml", "build.gradle", "build.gradle.kts")
    compiled_suffixes = (".class",)


class CToolchain(Toolchain):
    compiled_suffixes = (".so", ".o", ".a")
