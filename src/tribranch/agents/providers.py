"""From a model's name, as people type it, to the service that answers for it."""

import re
from dataclasses import dataclass, field
from typing import Literal, Self

from tribranch.agents.config import Api
from tribranch.errors import UsageError
from tribranch.settings import Settings

DEFAULT_MODEL = "claude-sonnet-5-5"
Provider = Literal["anthropic", "openai", "openrouter"]
_PROVIDERS: dict[Provider, str] = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
_OPENAI_NAMES = ("gpt-", "chatgpt-", "o1", "o3", "o4")


class MissingKey(UsageError):
    """No key is set for the model's service."""


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    model: str
    base_url: str | None
    key: str = field(repr=False)

    @classmethod
    def of(cls, name: str | None, settings: Settings) -> Self:
        provider, model = _split(name or DEFAULT_MODEL, settings)
        base_url = settings.secret(f"{provider.upper()}_BASE_URL")
        variable = f"{provider.upper()}_API_KEY"
        # A local server such as vLLM or Ollama wants no key, and is sent a word in its place.
        key = settings.secret(variable) or ("none" if provider == "openai" and base_url else None)
        if key is None:
            raise MissingKey(
                f"{model} needs {variable}, in the environment or in .env. With no key, use --agent oracle."
            )
        if not (key := key.strip()).isascii() or not key.isprintable():
            raise UsageError(f"{variable} holds a character that no key has. Copy it again.")
        if base_url and not re.fullmatch(
            r"https?://([^/@]+@)?(\[[\da-fA-F:]+]|[\w.-]+)(:\d+)?(/\S*)?", base_url.strip()
        ):
            raise UsageError(f"{provider.upper()}_BASE_URL must be a URL, such as http://localhost:8000/v1.")
        return cls(provider, model, base_url and base_url.strip().rstrip("/"), key)

    @property
    def url(self) -> str:
        """Up to /v1, which Anthropic's variable leaves out and OpenAI's includes."""
        base = self.base_url or _PROVIDERS[self.provider]
        return f"{base.removesuffix('/v1')}/v1" if self.provider == "anthropic" else base

    @property
    def api(self) -> Api:
        """The one that suits the service best."""
        if self.provider == "anthropic":
            return "messages"
        return "responses" if self.url == _PROVIDERS["openai"] else "chat"

    @property
    def is_openais(self) -> bool:
        """Whether the model is one that only OpenAI and Azure serve, also behind a proxy."""
        has_the_name = self.model.startswith(_OPENAI_NAMES) and not self.model.startswith("gpt-oss")
        return has_the_name or any(host in self.url for host in ("api.openai.com", ".azure.com"))

    def speaks(self, api: Api) -> bool:
        """False only where we know it. Another server may speak any."""
        lacking = {"anthropic": "responses", "openai": "messages"}
        return bool(self.base_url) or lacking.get(self.provider) != api


def _split(name: str, settings: Settings) -> tuple[Provider, str]:
    if name == "openrouter/auto":
        return "openrouter", name
    for provider in _PROVIDERS:
        if name.startswith((f"{provider}/", f"{provider}:")):
            return provider, name[len(provider) + 1 :]
    gateway = settings.secret("OPENAI_BASE_URL")
    if name.startswith("claude") and (settings.secret("ANTHROPIC_API_KEY") or not gateway):
        return "anthropic", name
    if gateway or name.startswith(_OPENAI_NAMES):
        return "openai", name
    raise UsageError(
        f"Cannot tell who serves the model {name!r}. Put anthropic/, openai/ or openrouter/ before it, "
        "or set OPENAI_BASE_URL to a server that speaks chat completions."
    )
