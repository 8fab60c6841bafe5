"""Whether an image's own server, as a HUD client would start it, grades as the host does."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from mcp import MCPError

from tribranch.episode.outcome import Outcome
from tribranch.errors import SandboxError
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.sandbox.backends.engine import OWNER_LABEL, owner


@dataclass
class ImageCheck:
    stale: list[str] = field(default_factory=list)
    """Tasks that the image lacks, or holds in another version."""
    disagreements: list[tuple[str, str]] = field(default_factory=list)


async def check_image(env: Environment, image: str, valid: list[tuple[ScenarioCall, Outcome]]) -> ImageCheck:
    network = [] if env.settings.network else ["--network=none"]
    server = ["tribranch", "serve", "--protocol=hud-0.5"]
    arguments = ["run", "--rm", "-i", *network, f"--label={OWNER_LABEL}={owner()}", image, *server]
    transport = StdioTransport(
        "docker", arguments, env=dict(os.environ), keep_alive=False, log_file=Path(os.devnull)
    )
    check = ImageCheck()
    try:
        async with Client(transport, mode="legacy") as client:
            digests = {
                prompt.name: (prompt.meta or {}).get("digest") for prompt in await client.list_prompts()
            }
            for task, golden in valid:
                if digests.get(f"{env.name}:{task.scenario}") != env.find(task.scenario).digest:
                    check.stale.append(task.scenario)
                else:
                    await _compare(client, env, task, golden, check)
    except (MCPError, RuntimeError) as error:
        raise SandboxError(
            f"The image's server does not answer ({error}). See why: docker run --rm -i {image}"
        ) from None
    return check


async def _compare(
    client: Client[Any], env: Environment, task: ScenarioCall, golden: Outcome, check: ImageCheck
) -> None:
    """Golden can be asked for over the wire only where the scenario takes `validate_mode`."""
    name = f"{env.name}:{task.scenario}"

    async def grade(arguments: dict[str, Any]) -> dict[str, Any]:
        await client.get_prompt(name, task.args | arguments)
        return dict(json.loads(getattr((await client.read_resource(name))[0], "text", "")))

    try:
        untouched = await grade({})
        if untouched["info"].get("trees") != golden.info.get("trees"):
            check.stale.append(task.scenario)
            return
        mode = env.find(task.scenario).accepted(validate_mode="golden_pass")
        solved = await grade(mode) if mode else None
    except MCPError as error:
        if "Unknown ref" in str(error):
            check.stale.append(task.scenario)
        else:
            check.disagreements.append((task.scenario, str(error)))
        return
    counts = ("fail_to_pass", "pass_to_pass")
    if untouched["reward"] >= 1:
        check.disagreements.append((task.scenario, "No change earns full reward."))
    elif solved:
        has_same_counts = all(solved["info"].get(count) == golden.info.get(count) for count in counts)
        if solved["reward"] != golden.reward or not has_same_counts:
            found = ", ".join(f"{count} {solved['info'].get(count)}" for count in counts)
            check.disagreements.append((task.scenario, f"Golden earns {solved['reward']:g}, with {found}."))
