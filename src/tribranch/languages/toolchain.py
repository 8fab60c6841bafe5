"""How a language's code is installed and built: its programs, their variables, and the files that they leave."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

from tribranch.languages.ecosystem import Commit
from tribranch.languages.registries import RegistrySettings
from tribranch.repo.tree import Tree
from tribranch.task.runtime import Runtime

INTERPRETERS_IN_IMAGE = Path("/opt/interpreters")
"""Links to those that came with an image."""


class Locator(NamedTuple):
    """How to find a toolchain that a version manager put off the system's PATH, and to tell that a task uses it."""

    program: str
    question: tuple[str, ...]
    """The arguments that make the program print its toolchain's folder."""
    landmark: str
    """What that folder must hold."""
    manifest: str
    commands: frozenset[str]
    """A task uses the toolchain if its repository has the manifest, or if it runs one of these."""
    variables: Mapping[str, str] = {}
    """Keep the program from downloading a toolchain when it is asked."""


class Tool(NamedTuple):
    """A program whose version a runtime can name. Where the sandbox has another, it comes from conda-forge."""

    name: str
    packages: tuple[str, ...]
    """Theirs. Each takes the tool's version."""
    asking: str = ""
    """A command whose first number is the version. A library has none, and is always fetched."""
    usual: str = "*"
    """The version to fetch if the repository asks for none."""
    precision: int = 2
    """How many numbers of a version make a difference to tests."""
    warming: str = ""
    """A command that fills a cache in HOME with what each `setup` would otherwise compile again."""


class OutageSigns(NamedTuple):
    """Patterns for what an installer prints, beside the words of HTTP, git and the system that all of them use."""

    before_status: tuple[str, ...] = ()
    """What comes right before the status of a failed request."""
    refused: tuple[str, ...] = ()
    unreached: tuple[str, ...] = ()


class Toolchain:
    """A subclass states what it has. Any task may use any toolchain, so `toolchains` asks all of them."""

    # On the host.

    locator: ClassVar[Locator | None] = None
    tools: ClassVar[tuple[Tool, ...]] = ()
    etc: ClassVar[tuple[str, ...]] = ()
    """Globs for what its programs read in /etc."""
    setup_etc: ClassVar[tuple[str, ...]] = ()
    """Files in /etc that may hold a login, and so are shown to `setup` alone."""

    def interpreter(self, runtime: Runtime) -> Path | None:
        """The folder of the host that a sandbox must be shown, to have the version that the runtime names."""
        return None

    def is_spare(self, path: str) -> bool:
        """Whether this part of an interpreter's folder can stay out of an image."""
        return False

    def packages_to_hide(self, shown: Path) -> list[Path]:
        """What in a folder of the host may hold a later release of the package under test."""
        return []

    def releases_in(self, shown: Path, commit: Commit) -> list[Path]:
        """The installed copies of the repository's own packages, in the environment of an agent's program."""
        return []

    # In a sandbox.

    variables: ClassVar[Mapping[str, str]] = {}
    offline_variables: ClassVar[Mapping[str, str]] = {}
    """For every sandbox but that of `setup`."""
    package_folders_script: ClassVar[str] = ""
    """Bash that prints each folder in which installed packages are sought."""

    def bare_variables(self, tree: Tree, workdir: str) -> dict[str, str]:
        """What makes the repository's code importable where nothing has installed it."""
        return {}

    # Installing.

    setup_inputs: ClassVar[tuple[str, ...]] = ()
    """Globs for the files, in any folder, that a `setup` is taken to read if it does not say."""
    kept: ClassVar[Mapping[str, str]] = {}
    """The folders that it installs dependencies in, each with the folder in it that holds their programs."""
    network_variables: ClassVar[tuple[str, ...]] = ()
    certificate_variables: ClassVar[tuple[str, ...]] = ()
    """`setup` gets both kinds from the machine. Each of the second names a file."""
    after_setup: ClassVar[str] = ""
    """Bash to run once a command has succeeded. What it prints goes to `passed_over`."""
    outage_signs: ClassVar[OutageSigns] = OutageSigns()
    signs_of_lack: ClassVar[tuple[str, ...]] = ()
    """Patterns for what a test prints when something is not installed."""

    def registry_settings(self) -> RegistrySettings:
        """Where the user's own installer would get its packages."""
        return RegistrySettings()

    def default_setup(self, runtime: Runtime) -> str | None:
        """For a runtime that has no `setup`."""
        return None

    def before_setup(self, runtime: Runtime) -> str:
        """Bash to run before each command that has the network, in its shell."""
        return ""

    def outage(self, output: str) -> str | None:
        """The cause of a failure, if it is an outage that has a remedy of its own."""
        return None

    def passed_over(self, printed: str) -> list[str]:
        """The requests that failed by an outage, though the installer went on and reported success."""
        return []

    # What installing and building leave.

    caches: ClassVar[tuple[str, ...]] = ()
    """The names of folders that running its code leaves anywhere, and that hold nothing of worth."""
    compiled_suffixes: ClassVar[tuple[str, ...]] = ()
    built_in_place: ClassVar[tuple[str, ...]] = ()
    """Globs for what installing a repository adds among its sources."""
    common_files: ClassVar[tuple[str, ...]] = ()
    """Globs for files at the top of so many repositories that they tell none from another."""

    def products(self, tree: Tree) -> list[str]:
        """Lines of a .gitignore, for what is never part of a submission."""
        return []

    def source_of(self, product: str) -> str | None:
        """The file that this one was compiled from, and that it now hides."""
        return None

    def runs_at_start(self, path: str, data: bytes) -> bool:
        """Whether this file of a kept folder takes effect in a test run that does not ask for it."""
        return False

    def packages(self, tree: Tree) -> list[str]:
        """The folders of a repository that an installed copy would consist of."""
        return []

    def holds_packages(self, folder: str) -> bool:
        """Whether such copies are installed right in this folder."""
        return False
