"""One runtime for a task whose tests are in several languages, made of those that were inferred for each."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from itertools import chain

from tribranch.inference.trying import NoRuntime
from tribranch.languages import toolchains
from tribranch.runtime.catalog import Catalog, digest_of
from tribranch.task.runtime import DEFAULT, Runtime


def for_all(catalog: Catalog, names: Sequence[str]) -> str:
    """The name of a runtime that does what each of these does."""
    parts = [catalog.get(name) for name in dict.fromkeys(names) if name != DEFAULT]
    if len(parts) < 2:
        return parts[0].name if parts else DEFAULT
    locks = [part.lock for part in parts if part.lock is not None]
    if len(locks) > 1:
        raise NoRuntime(
            f"The runtimes {' and '.join(part.name for part in parts)} each have a lock, and one runtime has room for "
            "one. Commit a lock file to the repository, or write a runtime file that does what both do."
        )
    joined = Runtime(
        python=next((part.python for part in parts if part.python), None),
        tools=dict(ChainMap(*(part.tools for part in parts))),
        setup=_in_turn(map(toolchains.setup_command, parts)),
        setup_inputs=_union(part.setup_inputs or () for part in parts),
        build=_in_turn(part.build for part in parts),
        build_inputs=_union(part.build_inputs for part in parts if part.build),
        keep=_union(part.keep for part in parts),
        variables=dict(ChainMap(*(part.variables for part in parts))),
        lock=next(iter(locks), None),
    )
    name = f"{parts[0].name}-and-{digest_of(joined)}"
    comment = f"Made of {' and '.join(part.name for part in parts)}.\nYou may edit it."
    catalog.save(joined.model_copy(update={"name": name}), comment)
    return name


def _in_turn(scripts: Iterable[str | None]) -> str | None:
    return "".join(f"(\n{script.strip()}\n)\n" for script in scripts if script) or None


def _union(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(lists)))
