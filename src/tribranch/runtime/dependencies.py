"""A repository's installed dependencies, shared by all baselines that declare the same ones."""

import re
from dataclasses import replace
from pathlib import Path

from tribranch.base import cache
from tribranch.repo.tree import Tree
from tribranch.sandbox.base import Backend, Installer, Layout

_MANIFEST = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|[^/]*(requirements|constraints)[^/]*(/[^/]*)?\.txt|Pipfile|[^/]*\.lock"
    r"|package(-lock)?\.json|pnpm-lock\.yaml|go\.(mod|sum)|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?|Gemfile)$"
)


def installed(backend: Backend, repository: str, baseline: Tree, layout: Layout) -> Path | None:
    """What `setup` left, running it on this baseline if none like it was seen before."""
    runtime = layout.runtime
    if not (runtime.setup and isinstance(backend, Installer)):
        return None
    named = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", runtime.setup)}
    manifests = [item for item in baseline.items() if item[0] in named or _MANIFEST.search(item[0])]
    recipe = (runtime.setup, runtime.keep, runtime.variables, layout.workdir)
    name = cache.key(backend.identity, repository, recipe, manifests)
    return cache.entry(
        "dependencies", name, lambda path: backend.install(replace(layout, role="setup"), path)
    )
