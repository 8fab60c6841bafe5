"""One runtime made of several: those of two languages, or of projects that are installed apart."""

import shlex
from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from posixpath import join

from tribranch.languages import toolchains
from tribranch.languages.ecosystem import Recipe
from tribranch.runtime.catalog import Catalog, digest_of
from tribranch.task.runtime import DEFAULT, Runtime

_LOCK = "~/runtime.lock"


def for_all(catalog: Catalog, names: Sequence[str]) -> str:
    """The name of a runtime that does what each of these does."""
    parts = [catalog.get(name) for name in dict.fromkeys(names) if name != DEFAULT]
    if len(parts) < 2:
        return parts[0].name if parts else DEFAULT
    runtime = joined([Recipe(part.name, part) for part in parts]).runtime
    name = f"{parts[0].name}-and-{digest_of(runtime)}"
    comment = f"Made of {' and '.join(part.name for part in parts)}.\nYou may edit it."
    catalog.save(runtime.model_copy(update={"name": name}), comment)
    return name


def inside(folder: str, recipe: Recipe) -> Recipe:
    """A recipe that was written for the top, for a project that lies in this folder."""
    if not folder:
        return recipe

    def there(script: str | None) -> str | None:
        return script and f"cd {shlex.quote(f'./{folder}')}\n{script}"

    runtime = recipe.runtime
    inputs = runtime.setup_inputs and tuple(
        join(folder, one) if "/" in one else one for one in runtime.setup_inputs
    )
    moved = {
        "setup": there(runtime.setup),
        "setup_inputs": inputs,
        "build": there(runtime.build),
        "keep": tuple(join(folder, name) for name in runtime.keep),
    }
    return replace(recipe, runtime=runtime.model_copy(update=moved), resolve=there(recipe.resolve))


def joined(recipes: Sequence[Recipe]) -> Recipe:
    """It does each in turn, and is known by the last. Several locks become the sections of one."""
    if len(recipes) == 1:
        return recipes[0]
    parts = [recipe.runtime for recipe in recipes]
    setups = list(map(toolchains.setup_command, parts))
    locked = [at for at, recipe in enumerate(recipes) if recipe.resolve or recipe.runtime.lock is not None]
    lock = next((part.lock for part in parts if part.lock is not None), None)
    resolve = next((recipe.resolve for recipe in recipes if recipe.resolve), None)
    if len(locked) > 1:
        headings = {at: f"### {at + 1}-{digest_of(parts[at])}" for at in locked}
        if lock is not None:
            lock = "".join(
                f"{headings[at]} begins\n{(parts[at].lock or '').strip()}\n{headings[at]} ends\n"
                for at in locked
            )
        steps = (_writing_section(headings[at], recipes[at].resolve or "") for at in locked)
        resolve = resolve and f"{''.join(steps)}cp /tmp/locks {_LOCK}"
        for at, heading in headings.items():
            setups[at] = _with_section(heading, setups[at] or "")
    runtime = Runtime(
        python=next((part.python for part in parts if part.python), None),
        tools=dict(ChainMap(*(part.tools for part in parts))),
        packages=_union(part.packages for part in parts),
        package_versions=dict(ChainMap(*(part.package_versions for part in parts))),
        setup=_in_turn(setups),
        setup_inputs=_union(part.setup_inputs or () for part in parts),
        build=_in_turn(part.build for part in parts),
        migrate=next((part.migrate for part in parts if part.migrate), None),
        build_inputs=_union(part.build_inputs for part in parts if part.build or part.migrate),
        keep=_union(part.keep for part in parts),
        variables=dict(ChainMap(*(part.variables for part in parts))),
        services=dict(ChainMap(*(part.services for part in parts))),
        lock=lock,
    )
    return replace(recipes[-1], runtime=runtime, resolve=resolve)


def _writing_section(heading: str, resolve: str) -> str:
    return (
        f"(\n{resolve}\n)\n(echo '{heading} begins'; cat {_LOCK}; echo; echo '{heading} ends') >>/tmp/locks\n"
    )


def _with_section(heading: str, setup: str) -> str:
    """While it runs, its own section is all of the lock."""
    return (
        f"whole=$(mktemp); cp {_LOCK} $whole; trap 'cp $whole {_LOCK}' EXIT\n"
        f"sed -n '/^{heading} begins$/,/^{heading} ends$/{{//!p}}' $whole >{_LOCK}\n{setup}"
    )


def _in_turn(scripts: Iterable[str | None]) -> str | None:
    return "".join(f"(\n{script.strip()}\n)\n" for script in scripts if script) or None


def _union(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(lists)))
