"""The built-in agent: a model that calls the environment's tools until it has no more to call."""

import base64
import time
from functools import partial
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from tribranch.agents.attempt import Attempt
from tribranch.agents.providers import Endpoint
from tribranch.agents.retries import RequestFailed, ask
from tribranch.agents.trajectory import Metrics, ToolCall
from tribranch.base.logs import log
from tribranch.episode.toolbox import ToolOutput, refusal
from tribranch.errors import ModelError

_SETTINGS = ModelSettings(cache=True, timeout=900)
_ANTHROPIC_MAX_TOKENS = 16_384
"""That API needs a limit on the reply. With a higher one, its client would stream."""


class ModelAgent:
    def __init__(self, endpoint: Endpoint) -> None:
        self.model = connect(endpoint)
        self._priced = True

    async def __call__(self, attempt: Attempt) -> str | None:
        tools = [
            ToolDefinition(
                name=t["name"],
                description=t["description"],
                parameters_json_schema=t["parameters"],
                strict=False,
            )
            for t in attempt.tools
        ]
        messages: list[ModelMessage] = [ModelRequest.user_text_prompt(attempt.prompt)]
        while not attempt.exhausted():
            response = await ask(attempt, partial(self._request, attempt, messages, tools))
            if response is None:
                return None
            calls = [_as_recorded(part) for part in response.tool_calls]
            step = attempt.record(
                response.text or "", calls, self._metrics(attempt, response), response.thinking or ""
            )
            if not calls:
                return response.text
            returns = []
            for part, call in zip(response.tool_calls, calls, strict=True):
                began = time.monotonic()
                output = await _call(attempt, part)
                attempt.observe(step, call, output, time.monotonic() - began)
                returns.append(ToolReturnPart(part.tool_name, _content(output), part.tool_call_id))
            messages += [response, ModelRequest(returns)]
        return None

    async def _request(
        self, attempt: Attempt, messages: list[ModelMessage], tools: list[ToolDefinition]
    ) -> ModelResponse:
        parameters = ModelRequestParameters(function_tools=tools)
        try:
            response = await model_request(self.model, messages, model_request_parameters=parameters)
        except exceptions.ModelContextWindowExceededError as error:
            raise RequestFailed("context", str(error)) from None
        except (exceptions.ModelAPIError, exceptions.UnexpectedModelBehavior) as error:
            raise RequestFailed.of(
                getattr(error, "status_code", None), str(error), getattr(error, "retry_after", None)
            ) from None
        # After some work, a model may end its turn in silence. It then still bills a token or two.
        deliberate = attempt.steps and response.usage.output_tokens and response.finish_reason == "stop"
        cut_off = response.finish_reason in ("length", "content_filter")
        if response.finish_reason == "error" or not (
            response.text or response.tool_calls or deliberate or cut_off
        ):
            raise RequestFailed("passing", "the reply was empty")
        return response

    def _metrics(self, attempt: Attempt, response: ModelResponse) -> Metrics:
        usage = response.usage
        try:
            cost = float(response.cost().total_price if usage.cost is None else usage.cost)
        except (LookupError, ValueError):
            cost = None
            if self._priced and attempt.config.max_cost:
                log.warning("This model's price is unknown, so --max-cost cannot stop it.")
            self._priced = False
        return Metrics(
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            cached_tokens=usage.cache_read_tokens,
            cost_usd=cost,
        )


async def complete(endpoint: Endpoint, prompt: str) -> str:
    """One question outside any episode."""
    try:
        response = await model_request(connect(endpoint, retries=4), [ModelRequest.user_text_prompt(prompt)])
    except exceptions.AgentRunError as error:
        raise ModelError(str(error)) from None
    return response.text or ""


def connect(endpoint: Endpoint, retries: int = 0) -> Model:
    """An agent has the client's own retries off, since ours keep the episode's clock honest."""
    options: dict[str, Any] = {"api_key": endpoint.key, "base_url": endpoint.base_url, "max_retries": retries}
    if endpoint.provider == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        provider = AnthropicProvider(anthropic_client=AsyncAnthropic(**options))
        return AnthropicModel(
            endpoint.model, provider=provider, settings=_SETTINGS | {"max_tokens": _ANTHROPIC_MAX_TOKENS}
        )

    from openai import AsyncOpenAI

    if endpoint.provider == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        options["base_url"] = endpoint.base_url or "https://openrouter.ai/api/v1"
        client = AsyncOpenAI(**options)
        return OpenRouterModel(
            endpoint.model, provider=OpenRouterProvider(openai_client=client), settings=_SETTINGS
        )

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIChatModel if endpoint.base_url else OpenAIResponsesModel
    return kind(
        endpoint.model, provider=OpenAIProvider(openai_client=AsyncOpenAI(**options)), settings=_SETTINGS
    )


def _as_recorded(part: ToolCallPart) -> ToolCall:
    return ToolCall(
        tool_call_id=part.tool_call_id, function_name=part.tool_name, arguments=part.args_as_dict()
    )


async def _call(attempt: Attempt, part: ToolCallPart) -> ToolOutput:
    try:
        arguments = part.args_as_dict(raise_if_invalid=True)
    except (ValueError, AssertionError) as error:
        return refusal(f"The arguments are not a JSON object: {error}")
    return await attempt.episode.call_tool(part.tool_name, arguments)


def _content(output: ToolOutput) -> Any:
    images = [
        BinaryContent(base64.b64decode(b.data), media_type=b.mime_type)
        for b in output.content
        if b.type == "image"
    ]
    text = str(output) or "(no output)"
    return [text, *images] if images else text
