"""Agents: an async function that works on an Attempt, and returns its last words."""

import importlib
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from tribranch.agents import programs
from tribranch.agents.attempt import Attempt
from tribranch.agents.config import AgentConfig, Api
from tribranch.agents.providers import Endpoint
from tribranch.base.concurrency import in_thread
from tribranch.errors import TaskError, UsageError, suggest
from tribranch.settings import Settings

if TYPE_CHECKING:
    from tribranch.project.environment import Environment

Agent = Callable[[Attempt], Awaitable[str | None]]
NAMES = ("model", "oracle", "noop", "mini-swe-agent")


async def noop(attempt: Attempt) -> None:
    """Changes nothing."""


async def oracle(attempt: Attempt) -> None:
    """Submits golden."""
    episode = attempt.episode
    if episode.trees:
        await in_thread(episode.apply)
    elif "validate_mode" not in episode.arguments:
        raise TaskError(
            f"{episode.scenario.name!r} has no repository and no `validate_mode`, so it has no oracle."
        )


def resolve(config: AgentConfig, env: "Environment") -> Agent:
    """Raises UsageError, before any work is done, for an agent that cannot run."""
    settings = env.settings
    match config.name:
        case "noop" | "oracle":
            _check_modelless(config, can_spend=False)
            return noop if config.name == "noop" else oracle
        case "model":
            from tribranch.agents.model import ModelAgent

            endpoint = Endpoint.of(config.model, settings)
            _check_flags(config, endpoint, config.api or endpoint.api)
            return ModelAgent(endpoint)
        case "mini-swe-agent":
            endpoint = Endpoint.of(config.model, settings)
            _check_flags(config, endpoint, "messages" if endpoint.provider == "anthropic" else "chat")
            from tribranch.agents.mini import MiniSweAgent

            return MiniSweAgent(endpoint)
    known = programs.files(settings.root)
    if config.command is not None:
        return _program(config, programs.Program(command=config.command), settings)
    if config.name in known:
        return _program(config, programs.Program.read(known[config.name]), settings)
    if not config.is_function:
        names = [*NAMES, *known]
        raise UsageError(
            f"Unknown agent {config.name!r}.{suggest(config.name, names)} Use {', '.join(names)} or module:function."
        )
    _check_modelless(config, can_spend=True)
    with env.modules.active():
        return _users_own(config.name)


def _program(config: AgentConfig, program: programs.Program, settings: Settings) -> Agent:
    from tribranch.agents.command import CommandAgent

    endpoint = Endpoint.of(config.model, settings) if config.model else None
    if config.api and not program.api:
        raise UsageError("--api is for our own loop. A program chooses its API itself.")
    if program.api and not endpoint:
        raise UsageError(f"Give --model for the agent {config.name}.")
    if endpoint is None:
        _check_modelless(config, can_spend=settings.network)
    else:
        _check_flags(config, endpoint, program.api)
    if endpoint and program.api and not endpoint.speaks(program.api):
        raise UsageError(
            f"{config.name} speaks the {program.api} API, and {endpoint.provider} does not. Choose another --model."
        )
    return CommandAgent(program, programs.Installed.of(config.name, program, settings.root), endpoint)


def _check_flags(config: AgentConfig, endpoint: Endpoint, api: Api | None) -> None:
    """A flag that had no effect would still be recorded, as if it had. The gateway checks an API not yet known."""
    from tribranch.agents.prices import is_priced
    from tribranch.agents.wires import WIRES

    if config.api not in (None, api):
        raise UsageError(
            f"The agent {config.name} speaks the {api} API here, so --api cannot be {config.api}."
        )
    if api and (problem := WIRES[api].lacks(config, endpoint)):
        raise UsageError(problem)
    if config.max_cost and not is_priced(endpoint, config.price):
        raise UsageError(
            f"--max-cost cannot hold, since the price of {endpoint.model} on this server is unknown. "
            "Give --price INPUT,OUTPUT, in dollars for a million tokens."
        )


def _check_modelless(config: AgentConfig, *, can_spend: bool) -> None:
    """An agent that reaches the network can spend money where no limit sees it."""
    flags = config.model_flags
    if config.max_cost and can_spend:
        flags.append("--max-cost")
    if flags:
        raise UsageError(
            f"{flags[0]} would have no effect: the agent {config.name} calls no model through the gateway."
        )


def _users_own(name: str) -> Agent:
    module, _, attribute = name.partition(":")
    try:
        agent: Agent = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise UsageError(f"Cannot load the agent {name!r}: {type(error).__name__}: {error}") from error
    if not (inspect.iscoroutinefunction(agent) or inspect.iscoroutinefunction(type(agent).__call__)):
        raise UsageError(f"The agent {name!r} must be an `async def` that takes one argument, the attempt.")
    return agent
