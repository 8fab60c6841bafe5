"""The one way from a command line to a run, for `tribranch eval` and `imagectl -r` alike."""

import re
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

from pydantic import ValidationError

from tribranch.agents import Agent
from tribranch.agents.config import AgentConfig, Price
from tribranch.agents.providers import DEFAULT_MODEL
from tribranch.agents.retries import Refused
from tribranch.base.logs import log
from tribranch.cli.app import run_async
from tribranch.cli.flags import Tuning
from tribranch.cli.reports import RunMeter, show_run
from tribranch.errors import UsageError, explain
from tribranch.project.environment import Environment
from tribranch.runs.evaluate import Evaluation, evaluate
from tribranch.runs.store import Run


def agent_config(
    agent: str, model: str | None, tuning: Tuning | None = None, **limits: float | None
) -> AgentConfig:
    flags = asdict(tuning or Tuning())
    if (command := flags.pop("agent_command")) is not None:
        if agent not in ("model", "mini-swe-agent") or not command.strip():
            raise UsageError("Give either --agent, or a command after --agent-command.")
        agent = "command"
    flags = {name: value for name, value in flags.items() if _is_given(value)}
    if "price" in flags:
        flags["price"] = Price.parse(flags["price"])
    if agent in ("oracle", "noop"):
        model = None
    elif agent in ("model", "mini-swe-agent", "claude-code"):
        model = model or DEFAULT_MODEL
    given = {name: value for name, value in limits.items() if value is not None}
    try:
        return AgentConfig.model_validate(
            {"name": agent, "model": model, "command": command, **flags, **given}
        )
    except ValidationError as error:
        raise UsageError(explain(error)) from None


def _is_given(value: object) -> bool:
    return value is not None and value is not False


def label(config: AgentConfig) -> str:
    """The agent and its model, as a folder's name."""
    parts = ["" if config.name == "model" else config.name, config.model or ""]
    return re.sub(r"[^\w.-]+", "_", "_".join(parts)).strip("_")


def run_evaluation(env: Environment, evaluation: Evaluation, agent: Agent, output: Path) -> int:
    """Returns the exit status. A reward of 0 is a result, unless it is the oracle's."""
    run = Run(output)
    try:
        with RunMeter("Running") as meter:
            summary = run_async(evaluate(env, run, evaluation, agent, meter))
    except (KeyboardInterrupt, Refused):
        given = any(word.partition("=")[0] == "--output" for word in sys.argv)
        command = [Path(sys.argv[0]).name, *sys.argv[1:], *([] if given else ["--output", str(output)])]
        log.info(f"Stopped. Finished episodes are kept. To resume: {shlex.join(command)}")
        raise
    show_run(run, summary)
    if summary.toolless == summary.graded > 0 and evaluation.agent.name in ("model", "mini-swe-agent"):
        log.warning(
            "The model never called a tool, so these rewards may say nothing about it. Check that its server parses "
            "tool calls: vLLM needs --enable-auto-tool-choice and --tool-call-parser."
        )
    if summary.errored:
        log.info(f"To try the errored episodes again, repeat the command with --output {output}")
    return int(
        bool(summary.errored) or (evaluation.agent.name == "oracle" and (summary.mean_reward or 0) < 1)
    )
