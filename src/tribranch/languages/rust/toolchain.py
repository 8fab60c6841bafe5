"""rustc and Cargo."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import tomli_w

from tribranch.base.text import read_toml
from tribranch.languages.registries import FOLDER, RegistrySettings, variables_named
from tribranch.languages.toolchain import Locator, OutageSigns, Tool, Toolchain
from tribranch.repo.tree import Tree
from tribranch.task.runtime import Runtime

_VARIABLES = r"CARGO_(REGISTRIES_\w+|NET_RETRY)"
_SOURCES = f"{FOLDER}/cargo.toml"
# Cargo files each crate under the address that it came from, so an offline build needs the addresses too.
# They are kept in HOME, but only where Cargo downloaded something. The tokens are variables, and are not kept.
_LEND_SOURCES = (
    f"[ ! -e {_SOURCES} ] || [ -e ~/.cargo/config.toml ] || install -Dm 644 {_SOURCES} ~/.cargo/config.toml"
)
_TAKE_BACK_UNUSED_SOURCES = f"""\
store=${{CARGO_HOME:-~/.cargo}}
if [ ! -d "$store/registry" ] && [ ! -d "$store/git" ] && cmp -s {_SOURCES} ~/.cargo/config.toml; then
  rm ~/.cargo/config.toml; rmdir --ignore-fail-on-non-empty ~/.cargo
fi"""


class RustToolchain(Toolchain):
    locator = Locator(
        program="rustc",
        question=("--print", "sysroot"),
        landmark="lib/rustlib",
        manifest="Cargo.toml",
        commands=frozenset({"cargo", "rustc"}),
        variables={"RUSTUP_AUTO_INSTALL": "0"},
    )
    tools = (Tool("rust", ("rust",), "rustc --version", "1.90"),)
    setup_inputs = ("Cargo.toml",)
    kept: ClassVar[Mapping[str, str]] = {"target": "bin"}
    network_variables = ("CARGO_NET_GIT_FETCH_WITH_CLI",)
    certificate_variables = ("CARGO_HTTP_CAINFO",)
    after_setup = _TAKE_BACK_UNUSED_SOURCES
    outage_signs = OutageSigns(
        before_status=(", got ",),
        refused=("no token found",),
        unreached=("failed to download from `",),
    )

    def registry_settings(self) -> RegistrySettings:
        """The mirrors and registries that the user names, and the tokens there. Any other is for publishing."""
        configuration = _users_file("config")
        variables = variables_named(_VARIABLES, os.environ)
        indexes = _indexes(configuration, variables)
        for file in (_users_file("credentials"), configuration):
            for name, registry in _tables(file, "registries").items():
                if name in indexes and "token" in registry:
                    variables.setdefault(_variable(name, "TOKEN"), str(registry["token"]))
        if any(name.endswith("_TOKEN") for name in variables):
            variables["CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS"] = "cargo:token"
        sources = _tables(configuration, "source")
        if not (sources or indexes):
            return RegistrySettings(variables)
        registries = {name: {"index": index} for name, index in indexes.items()}
        return RegistrySettings(
            variables, {_SOURCES: tomli_w.dumps({"source": sources, "registries": registries})}
        )

    def before_setup(self, runtime: Runtime) -> str:
        return _LEND_SOURCES

    def products(self, tree: Tree) -> list[str]:
        return ["/target/"] if "Cargo.toml" in tree else []


def _users_file(stem: str) -> dict[str, Any]:
    """As with Cargo, the older name, which has no suffix, wins."""
    folder = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    path = next(filter(os.path.isfile, [folder / stem, folder / f"{stem}.toml"]), None)
    return read_toml(path) if path else {}


def _tables(file: dict[str, Any], key: str) -> dict[str, dict[str, Any]]:
    tables = file.get(key)
    if not isinstance(tables, dict):
        return {}
    return {name: table for name, table in tables.items() if isinstance(table, dict)}


def _indexes(configuration: dict[str, Any], variables: dict[str, str]) -> dict[str, str]:
    """The address of each registry. A variable covers the file, and stands for its name with `_` or with `-`."""
    indexes = {}
    for variable, index in variables_named(r"CARGO_REGISTRIES_\w+_INDEX", variables).items():
        name = variable.removeprefix("CARGO_REGISTRIES_").removesuffix("_INDEX").lower()
        indexes[name] = index
        indexes[name.replace("_", "-")] = index
    for name, registry in _tables(configuration, "registries").items():
        if "index" in registry:
            indexes.setdefault(name, registry["index"])
    return indexes


def _variable(registry: str, key: str) -> str:
    return f"CARGO_REGISTRIES_{registry.upper().replace('-', '_')}_{key}"
