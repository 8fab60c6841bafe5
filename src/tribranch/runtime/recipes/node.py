"""npm, pnpm and yarn. A committed lock file is followed, and without one npm resolves as of the commit's date."""

import re
from collections.abc import Iterator

from tribranch.runtime.recipes.base import Ecosystem, Recipe, Recipes, dig, timestamp
from tribranch.task.runtime import Runtime

_INPUTS = ("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-*.yaml", "yarn.lock")
_QUIET = "--no-audit --no-fund"
_PNPM_OF_LOCK = {"5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8", "9.0": "9"}


class Node(Ecosystem):
    @property
    def name(self) -> str:
        return dig(self.golden.table("package.json"), "name", kind=str).rpartition("/")[2] or super().name

    def _declared(self) -> set[str]:
        manifests = [commit.table("package.json") for commit in (self.baseline, self.golden)]
        return {
            name
            for m in manifests
            for key in ("dependencies", "devDependencies")
            for name in dig(m, key, kind=dict)
        }

    def _has_build_script(self) -> bool:
        return "build" in dig(self.golden.table("package.json"), "scripts", kind=dict)

    def needs_runtime(self) -> bool:
        return bool(self._declared()) or self._has_build_script()

    def recipes(self) -> Recipes:
        """A build script is tried only where the tests do not run without it, since each submission pays for it."""
        packages = [path for path in self.golden.tree if re.fullmatch(r"([\w@.-]+/){0,2}package\.json", path)]
        keep = tuple(path.removesuffix("package.json") + "node_modules" for path in packages)
        for about, setup, resolve in self._installs():
            runtime = Runtime(setup=setup, setup_inputs=_INPUTS, keep=keep)
            evidence = yield Recipe(about, runtime, resolve)
            if evidence.stage == "tests" and self._has_build_script():
                building = runtime.model_copy(update={"build": "npm run build"})
                yield Recipe(f"{about}, and the build script", building, resolve, is_repair=True)

    def _installs(self) -> Iterator[tuple[str, str, str | None]]:
        tree = self.baseline.tree
        pinned = re.match(
            r"\w+@([\w.-]+)", dig(self.golden.table("package.json"), "packageManager", kind=str)
        )
        if "pnpm-lock.yaml" in tree:
            written = re.search(r"lockfileVersion: '?([\d.]+)", self.golden.text("pnpm-lock.yaml"))
            version = pinned[1] if pinned else _PNPM_OF_LOCK.get(written[1] if written else "", "latest")
            yield "pnpm-lock.yaml", f"CI=1 npx -y pnpm@{version} install --frozen-lockfile", None
        elif "yarn.lock" in tree and "__metadata:" in self.golden.text("yarn.lock"):
            yarn = f"npx -y -p @yarnpkg/cli-dist@{pinned[1] if pinned else 'latest'} yarn"
            yield "yarn.lock", f"YARN_NODE_LINKER=node-modules {yarn} install --immutable", None
        elif "yarn.lock" in tree:
            yield "yarn.lock", "npx -y yarn@1 install --frozen-lockfile --ignore-engines", None
        elif tree.keys() & {"package-lock.json", "npm-shrinkwrap.json"}:
            yield "the committed lock", f"npm ci {_QUIET} || npm ci {_QUIET} --legacy-peer-deps", None
        install = (
            f"npm install {_QUIET} --legacy-peer-deps --package-lock=true --before={timestamp(self.date)}"
        )
        only_lock = f"{install} --package-lock-only --ignore-scripts"
        resolve = f"rm -f package-lock.json; {only_lock}; cp package-lock.json ~/runtime.lock"
        yield (
            "the packages of the commit's date",
            f"cp ~/runtime.lock package-lock.json\n{install}\n",
            resolve,
        )

    def suits(self, runtime: Runtime) -> bool:
        return runtime.lock is None or all(
            f'"node_modules/{name}"' in runtime.lock for name in self._declared()
        )
