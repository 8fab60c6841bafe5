"""The HUD 0.5 wire: a scenario is an MCP prompt that sets it up and an MCP resource that grades it."""

import json
from collections.abc import Sequence
from typing import Any

from fastmcp import FastMCP
from fastmcp.exceptions import PromptError, ResourceError, ToolError
from fastmcp.prompts import Prompt, PromptArgument
from fastmcp.resources import Resource, ResourceContent, ResourceResult
from fastmcp.tools import Tool
from pydantic import AnyUrl, Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import to_jsonable_python

from tribranch.episode.mcp import describe, tool_server
from tribranch.episode.outcome import Outcome
from tribranch.episode.scenario import Scenario
from tribranch.errors import TribranchError
from tribranch.server.harness import Harness

SUBMIT = "_hud_submit"


class Setup(Prompt):
    harness: SkipJsonSchema[InstanceOf[Harness]] = Field(exclude=True)

    async def render(self, arguments: dict[str, Any] | None = None) -> str:
        try:
            return await self.harness.start(self.name, arguments or {})
        except TribranchError as error:
            raise PromptError(describe(error)) from None


class Evaluate(Resource):
    harness: SkipJsonSchema[InstanceOf[Harness]] = Field(exclude=True)

    async def read(self) -> ResourceResult:
        try:
            grade = grade_json(await self.harness.grade(self.name))
        except TribranchError as error:
            raise ResourceError(describe(error)) from None
        return ResourceResult([ResourceContent(json.dumps(grade), mime_type=self.mime_type)])


class HidingSubmit(FastMCP):
    """`_hud_submit` must be callable but unlisted. Disabling it would stop calls, and middleware slows them all."""

    async def list_tools(self, *, run_middleware: bool = True) -> Sequence[Tool]:
        return [
            tool for tool in await super().list_tools(run_middleware=run_middleware) if tool.name != SUBMIT
        ]


class HudServer:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._published: list[tuple[Setup, Evaluate]] = []
        self.mcp = tool_server(
            harness.env.name, harness.env.toolbox.tools.values(), harness.call_tool, HidingSubmit
        )
        self.mcp.tool(self._submit, name=SUBMIT)
        self.publish()

    async def _submit(self, scenario: str, answer: str) -> str:
        try:
            self._harness.running(scenario)
        except TribranchError as error:
            raise ToolError(describe(error)) from None
        self._harness.answer = answer
        return "Answer recorded."

    def publish(self) -> None:
        """Offer the environment's scenarios as they now are."""
        for prompt, resource in self._published:
            self.mcp.local_provider.remove_prompt(prompt.name)
            self.mcp.local_provider.remove_resource(str(resource.uri))
        self._published = [self._pair(scenario) for scenario in self._harness.env.scenarios.values()]
        for prompt, resource in self._published:
            self.mcp.add_prompt(prompt)
            self.mcp.add_resource(resource)

    def _pair(self, scenario: Scenario) -> tuple[Setup, Evaluate]:
        """HUD's build step tells scenarios from other prompts by the prefixes of their descriptions."""
        name = f"{self._harness.env.name}:{scenario.name}"
        about = scenario.description or scenario.name
        shared: dict[str, Any] = {"harness": self._harness, "meta": _meta(scenario)}
        arguments = [PromptArgument(name=p.name, required=p.required) for p in scenario.parameters.values()]
        return (
            Setup(name=name, description=f"[Setup] {about}", arguments=arguments, **shared),
            Evaluate(
                uri=AnyUrl(name),
                name=scenario.name,
                description=f"[Evaluate] {about}",
                mime_type="application/json",
                **shared,
            ),
        )


def grade_json(outcome: Outcome) -> dict[str, Any]:
    grade = outcome.model_dump(mode="json", include={"reward", "content", "info", "subscores"})
    return {
        "done": True,
        "isError": False,
        **{key: value for key, value in grade.items() if value not in (None, [])},
    }


def _meta(scenario: Scenario) -> dict[str, Any]:
    arguments = []
    for parameter in scenario.parameters.values():
        schema = parameter.adapter.json_schema()
        default = (
            {} if parameter.required else {"default": to_jsonable_python(parameter.default, fallback=repr)}
        )
        kind = schema if list(schema) == ["type"] else {"inputSchema": schema}
        arguments.append({"name": parameter.name, "required": parameter.required, **default, **kind})
    filters = {"allowed_tools": scenario.allowed_tools, "exclude_tools": scenario.exclude_tools}
    optional = {"required_env_vars": scenario.required_env_vars, **filters}
    return {
        "arguments": arguments,
        "digest": scenario.digest,
        **{key: list(value) for key, value in optional.items() if value not in ((), ("*",))},
    }
