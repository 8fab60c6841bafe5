"""The go command."""

import os
from pathlib import Path

from tribranch.base.text import read_text
from tribranch.languages.registries import RegistrySettings, user_folder, variables_named
from tribranch.languages.toolchain import Locator, OutageSigns, Tool, Toolchain

_VARIABLES = "GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|INSECURE)"
_WARMING = "go build testing testing/internal/testdeps encoding/json net/http/httptest"


class GoToolchain(Toolchain):
    locator = Locator(
        program="go",
        question=("env", "GOROOT"),
        landmark="src/runtime",
        manifest="go.mod",
        commands=frozenset({"go"}),
        variables={"GOTOOLCHAIN": "local"},
    )
    tools = (Tool("go", ("go-nocgo",), "GOTOOLCHAIN=local go version", "1.24", warming=_WARMING),)
    setup_inputs = ("go.mod", "go.sum")
    outage_signs = OutageSigns(unreached=('Get "https?://', ": unexpected EOF$"))

    def registry_settings(self) -> RegistrySettings:
        """The environment covers what `go env -w` wrote."""
        path = Path(os.environ.get("GOENV") or user_folder() / "go/env")
        lines = read_text(path).splitlines() if os.path.isfile(path) else []
        written = {}
        for line in lines:
            name, _, value = line.partition("=")
            written[name] = value
        return RegistrySettings(variables_named(_VARIABLES, written | dict(os.environ)))
