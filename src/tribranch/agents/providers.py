"""From a model's name, as people type it, to the service that answers for it."""

from dataclasses import dataclass, field
from typing import Literal, Self

from tribranch.errors import UsageError
from tribranch.settings import Settings

DEFAULT_MODEL = "claude-sonnet-4-5"
Provider = Literal["anthropic", "openai", "openrouter"]
_PROVIDERS: tuple[Provider, ...] = ("anthropic", "openai", "openrouter")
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
        base_url, variable = settings.secret(f"{provider.upper()}_BASE_URL"), f"{provider.upper()}_API_KEY"
        # A local server such as vLLM or Ollama wants no key, but the client insists on one.
        key = settings.secret(variable) or ("none" if provider == "openai" and base_url else None)
        if key is None:
            raise MissingKey(
                f"{model} needs {variable}, in the environment or in .env. With no key, use --agent oracle."
            )
        return cls(provider, model, base_url, key.strip())


def _split(name: str, settings: Settings) -> tuple[Provider, str]:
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
