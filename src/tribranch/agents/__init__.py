"""Agents: an async function that works on an Attempt, and returns its last words."""

import importlib
import inspect
from collections.abc import Awaitable, Callable

from tribranch.agents import programs
from tribranch.agents.attempt import Attempt
from tribranch.agents.config import AgentConfig, Api
from tribranch.agents.providers import Endpoint
from tribranch.base.concurrency import in_thread
from tribranch.errors import TaskError, UsageError, suggest
from tribranch.settings import Settings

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


def resolve(config: AgentConfig, settings: Settings) -> Agent:
    """Raises UsageError, before any work is done, for an agent that cannot run."""
    match config.name:
        case "noop":
            return noop
        case "oracle":
            return oracle
        case "model":
            from tribranch.agents.model import ModelAgent

            endpoint = Endpoint.of(config.model, settings)
            _check_flags(config, config.api or endpoint.api)
            return ModelAgent(endpoint)
        case "mini-swe-agent":
            endpoint = Endpoint.of(config.model, settings)
            _check_flags(config, "messages" if endpoint.provider == "anthropic" else "chat")
            from tribranch.agents.mini import MiniSweAgent

            return MiniSweAgent(endpoint)
    known = programs.files(settings.root)
    if config.command is not None:
        return _program(config, programs.Program(command=config.command), settings)
    if config.name in known:
        return _program(config, programs.Program.read(known[config.name]), settings)
    if ":" not in config.name:
        names = [*NAMES, *known]
        raise UsageError(
            f"Unknown agent {config.name!r}.{suggest(config.name, names)} Use {', '.join(names)} or module:function."
        )
    return _users_own(config.name)


def _program(config: AgentConfig, program: programs.Program, settings: Settings) -> Agent:
    from tribranch.agents.command import CommandAgent

    endpoint = Endpoint.of(config.model, settings) if config.model else None
    if config.api and not program.api:
        raise UsageError("--api is for our own loop. A program chooses its API itself.")
    if program.api and not endpoint:
        raise UsageError(f"Give --model for the agent {config.name}.")
    if program.api and endpoint:
        _check_flags(config, program.api)
        if not endpoint.speaks(program.api):
            raise UsageError(
                f"{config.name} speaks the {program.api} API, and {endpoint.provider} does not. Choose another --model."
            )
    return CommandAgent(program, programs.Installed.of(config.name, program, settings.root), endpoint)


def _check_flags(config: AgentConfig, api: Api) -> None:
    """A flag that had no effect would still be recorded, as if it had."""
    if config.api not in (None, api):
        raise UsageError(
            f"The agent {config.name} speaks the {api} API here, so --api cannot be {config.api}."
        )
    for flag, is_given in {"--tokens": config.tokens, "--seed": config.seed is not None}.items():
        if is_given and api != "chat":
            raise UsageError(f"{flag} needs chat completions, and this run would use the {api} API.")


def _users_own(name: str) -> Agent:
    module, _, attribute = name.partition(":")
    try:
        agent: Agent = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise UsageError(f"Cannot load the agent {name!r}: {type(error).__name__}: {error}") from error
    if not (inspect.iscoroutinefunction(agent) or inspect.iscoroutinefunction(type(agent).__call__)):
        raise UsageError(f"The agent {name!r} must be an `async def` that takes one argument, the attempt.")
    return agent
