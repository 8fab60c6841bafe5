"""Tasks as environments for TRL's GRPOTrainer. Nothing here imports TRL."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar

from tribranch.base.concurrency import in_thread
from tribranch.base.logs import log
from tribranch.errors import TribranchError, UsageError
from tribranch.project.blocking import BlockingEnvironment, BlockingEpisode
from tribranch.project.environment import Environment

_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict}
_DROPPED = "The environment has failed, and this rollout will be dropped. Stop here."


def rows(env: Environment, ids: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """The training set, for `datasets.Dataset.from_list`. `reset` adds each task's prompt to the empty message."""
    return [
        {"prompt": [{"role": "user", "content": ""}], "scenario": task.scenario} for task in env.tasks(ids)
    ]


def environment_factory(session: BlockingEnvironment) -> Callable[[], Any]:
    """For GRPOTrainer's argument of that name. TRL takes a class's methods for tools, so one is made here."""
    tools = {
        name: _method(name, tool.description, tool.parameters)
        for name, tool in session.env.toolbox.tools.items()
    }
    if taken := tools.keys() & {"reset", "get_reward"}:
        raise UsageError(f"TRL keeps the name {taken.pop()!r} for itself. Rename that tool.")
    return type("Tribranch", (_Rollout,), {"_session": session, **tools})


class _Rollout:
    """TRL uses each one for many episodes in turn, and never closes it."""

    _session: ClassVar[BlockingEnvironment]
    _episode: BlockingEpisode | None = None
    """None once a fault has dropped the rollout."""

    def reset(self, scenario: str, args: dict[str, Any] | None = None, **_: Any) -> str:
        self._end()
        # A dataset gives every row the keys of all rows, and fills the gaps with None.
        arguments = {name: value for name, value in (args or {}).items() if value is not None}
        try:
            self._episode = self._session.episode(scenario, **arguments)
        except UsageError:
            raise
        except TribranchError as error:
            self._end(error)
        return self._episode.prompt if self._episode else _DROPPED

    def get_reward(self) -> float | None:
        """TRL leaves a reward of None out of its group's baseline."""
        try:
            return self._episode.grade().reward if self._episode else None
        except TribranchError as error:
            self._end(error)
            return None
        finally:
            self._end()

    def _call(self, name: str, arguments: dict[str, Any]) -> str:
        """TRL would show an exception to the model, and go on to score the rollout."""
        try:
            return str(self._episode.call_tool(name, arguments)) if self._episode else _DROPPED
        except TribranchError as error:
            self._end(error)
            return _DROPPED

    def _end(self, fault: TribranchError | None = None) -> None:
        if fault:
            log.warning(f"A rollout is dropped, for a {fault.boundary} error: {fault}")
        episode, self._episode = self._episode, None
        if episode:
            episode.close()


def _method(name: str, description: str | None, schema: dict[str, Any]) -> Callable[..., Awaitable[str]]:
    """TRL describes a tool from its type hints and its docstring, in Google's style."""

    async def method(self: _Rollout, /, **arguments: Any) -> str:
        return await in_thread(self._call, name, arguments)

    fields, required = schema.get("properties", {}), schema.get("required", ())
    parameters = [
        inspect.Parameter(
            key,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if key in required else field.get("default"),
            annotation=_hint(field),
        )
        for key, field in fields.items()
    ]
    described = "".join(
        f"\n    {key}: {' '.join(field.get('description', key).split())}" for key, field in fields.items()
    )
    method.__name__, method.__doc__ = (
        name,
        (description or name) + (f"\n\nArgs:{described}" if fields else ""),
    )
    method.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    vars(method)["__signature__"] = inspect.Signature([own, *parameters])
    return method


def _hint(field: dict[str, Any]) -> Any:
    field = next((option for option in field.get("anyOf", ()) if option.get("type") != "null"), field)
    if field.get("type") == "array":
        return list[_hint(field.get("items", {}))]  # type: ignore[misc]
    return _TYPES.get(field.get("type", ""), str)
