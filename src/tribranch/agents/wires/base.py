"""What the gateway and our own loop need to know of an API."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tribranch.agents.config import AgentConfig, Api
from tribranch.agents.providers import Endpoint
from tribranch.agents.trajectory import ToolCall
from tribranch.episode.toolbox import ToolOutput

Json = dict[str, Any]
Ending = Literal["done", "length", "context", "refusal", "filtered", "paused"]
"""A turn that is `paused` goes on when its reply is sent back."""


@dataclass(frozen=True)
class Reply:
    body: Json
    text: str
    reasoning: str
    calls: list[ToolCall]
    ending: Ending | None
    """None if the server did not say that the model had finished."""


@dataclass(frozen=True)
class Bill:
    """The tokens of one call. Each count after the first two is a part of one of them."""

    prompt: int
    completion: int
    is_whole: bool
    """False if the server sent no counts, or not its final ones."""
    reasoning: int = 0
    cache_reads: int = 0
    cache_writes: int = 0
    long_cache_writes: int = 0
    """Those of the writes that are kept for longer, at a higher rate."""
    cost: float | None = None
    """Dollars, where the service says."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """What else decides the rates, such as the tier of service."""


class Said(NamedTuple):
    """A part of a request's conversation."""

    source: Literal["system", "user", "agent", "tool"]
    text: str = ""
    call_id: str = ""


class Wire(ABC):
    name: Api
    route: str
    """Below /v1."""
    history: str
    """The key under which a request holds its conversation."""
    system: str
    """The key of its system prompt, if that is not in the conversation."""
    hosted_keys: tuple[str, ...]
    """Keys of a request that make the service act for the model."""

    # Reading a request.

    def conversation(self, request: Json) -> list[Json]:
        items = request[self.history]
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @abstractmethod
    def said(self, item: Json) -> list[Said]:
        """What one item of a conversation holds."""

    def tools(self, request: Json) -> list[Json]:
        """Every tool that a request offers, wherever it does."""
        return list(request.get("tools") or ())

    @abstractmethod
    def offered(self, tool: Json) -> list[Json]:
        """One entry of `tools`, as the `name`, `description` and `parameters` of each tool in it."""

    def all_offered(self, tools: list[Json]) -> list[Json]:
        found = []
        for tool in tools:
            found += self.offered(tool)
        return found

    @abstractmethod
    def is_local(self, tool: Json) -> bool:
        """Whether a tool reaches nothing but the agent itself."""

    def hosted(self, request: Json) -> Iterator[str]:
        """All that would let the model reach the network by way of the service."""
        yield from (key for key in self.hosted_keys if request.get(key) not in (None, False, []))
        yield from (str(tool.get("type")) for tool in self.tools(request) if not self.is_local(tool))
        parts = [request, *self.conversation(request)]
        for part in parts:
            if any(_is_link(key, value) for key, value in part.items()):
                yield "a file given by its URL"
            parts += _inner_parts(part)

    def lacks(self, config: AgentConfig, endpoint: Endpoint) -> str | None:
        """Why one of the run's flags cannot take effect over this API, if that is so."""
        for flag in ("--tokens", "--seed"):
            if flag in config.model_flags:
                return f"{flag} needs chat completions, and this agent uses the {self.name} API."
        return None

    @abstractmethod
    def tuned(self, request: Json, config: AgentConfig, endpoint: Endpoint) -> Json:
        """The request with the run's sampling flags and system prompt, and nothing left that outranks them."""

    # Reading a reply.

    @abstractmethod
    def absorb(self, body: Json, event: Json) -> bool:
        """Add an event of a stream to the reply so far. Returns whether the model's words are over."""

    @abstractmethod
    def read(self, body: Json) -> Reply: ...

    @abstractmethod
    def bill(self, body: Json) -> Bill:
        """Also of a reply that failed, or was broken off."""

    # Holding a conversation.

    @abstractmethod
    def opening(self, prompt: str, tools: Sequence[Json]) -> Json:
        """The first request."""

    @abstractmethod
    def continuation(self, reply: Reply, outputs: Sequence[ToolOutput]) -> list[Json]:
        """What the conversation grows by. The reply goes back as it came, signatures and all."""


def _is_link(key: str, value: object) -> bool:
    if not (key.endswith("url") or key == "file_data"):
        return False
    return isinstance(value, str) and "://" in value and not value.startswith("data:")


def _inner_parts(part: Json) -> list[Json]:
    found = []
    for key, inner in part.items():
        if key in ("content", "output", "source", "file") or key.endswith("_url"):
            if isinstance(inner, list):
                found += inner
            elif isinstance(inner, dict):
                found.append(inner)
    return found


def text_of(content: Any) -> str:
    """A message's content is text, or a list of parts of which some are."""
    if isinstance(content, list):
        texts = (part.get("text") or part.get("refusal") for part in content)
        return "\n".join(filter(None, texts))
    return content or ""


def given(**values: Any) -> Json:
    return {key: value for key, value in values.items() if value is not None}


def without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def count(usage: Json, *path: str) -> int:
    """A number of tokens. Servers leave out those that they do not count, or send null."""
    for key in path[:-1]:
        usage = usage.get(key) or {}
    return int(usage.get(path[-1]) or 0)


def with_reasoning(prompt: int, completion: int, reasoning: int, total: int) -> int:
    """All that the model wrote. Some services count its reasoning apart, and some only in their total."""
    if reasoning > completion:
        completion += reasoning
    return max(completion, total - prompt)


def stated_cost(usage: Json) -> float | None:
    """On the user's own key at the model's maker, OpenRouter's `cost` is only its fee."""
    cost = usage.get("cost")
    if not isinstance(cost, int | float):
        return None
    if usage.get("is_byok"):
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(cost)


def after(first: Any, system_prompt: str) -> str:
    return "\n\n".join(filter(None, (text_of(first), system_prompt)))


def images(output: ToolOutput) -> list[Any]:
    return [block for block in output.content if block.type == "image"]


def data_url(image: Any) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


def shown(output: ToolOutput) -> str:
    """Services refuse an empty result, and half of a surrogate pair."""
    return output.encode(errors="replace").decode() or "(no output)"
