"""Go modules. go.sum is the lock, and go.mod names the toolchain."""

import re

from tribranch.languages.ecosystem import Ecosystem, Recipe, Recipes
from tribranch.settings import HOME
from tribranch.task.runtime import Runtime

# What the tests use of the standard library is compiled here, so that tasks share it. It holds nothing of any fix.
_SETUP = """\
[ -d vendor ] || go mod download
go build testing $(GOPROXY=off go list -e -deps -test -f '{{if .Standard}}{{.ImportPath}}{{end}}' ./... | grep -v ' ')
"""


class GoEcosystem(Ecosystem):
    @property
    def name(self) -> str:
        module = re.search(r"(?m)^module\s+\S*?([\w.-]+)(/v\d+)?\s", self.golden.text("go.mod"))
        return module[1] if module else super().name

    def needs_runtime(self) -> bool:
        return "go.mod" in self.golden.tree

    def tools(self) -> dict[str, str]:
        """A newer Go keeps to the version of the language that go.mod names."""
        least = re.search(r"(?m)^go\s+(\d+\.\d+(\.[1-9]\d*)?)", self.golden.text("go.mod"))
        return {"go": f">={least[1]}" if least else ""}

    def recipes(self) -> Recipes:
        runtime = Runtime(
            setup=_SETUP,
            setup_inputs=("go.mod", "go.sum", "go.work", "go.work.sum"),
            build="go test -vet=off -exec true ./... || true",
            build_inputs=(),
            variables={"GOCACHE": f"{HOME}/.gocache", "GOTOOLCHAIN": "local"},  # ~/.cache is not kept
        )
        shortfall = yield Recipe("the modules of go.mod", runtime)
        if "go.sum" in shortfall.text or "updates to go.mod needed" in shortfall.text:
            # With -mod=mod and the network, any other command would look up a module for each unknown import.
            update = {
                "setup": f"{_SETUP}go mod download all\n",
                "variables": runtime.variables | {"GOFLAGS": "-mod=mod"},
            }
            yield Recipe("with the sums that go.sum lacks", runtime.model_copy(update=update), is_repair=True)
