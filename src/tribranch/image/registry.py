"""Pushing to a registry, and asking whether strangers could pull from it."""

import re
import sys
from contextlib import suppress

import httpx
from docker import auth
from docker.errors import DockerException
from docker.utils import parse_repository_tag

from tribranch.base.text import printable
from tribranch.errors import SandboxError, UsageError
from tribranch.sandbox.backends.engine import inspect_image, talking
from tribranch.settings import Settings

Login = dict[str, str]


def login_for(image: str, settings: Settings) -> Login:
    """REGISTRY_USERNAME and REGISTRY_PASSWORD, or else the user's Docker login. Neither is stored."""
    username = settings.secret("REGISTRY_USERNAME")
    password = settings.secret("REGISTRY_PASSWORD")
    if username and password:
        return {"username": username, "password": password}
    with suppress(DockerException):
        return dict(auth.load_config().resolve_authconfig(auth.resolve_repository_name(image)[0]) or {})
    return {}


def push(image: str, login: Login, tries: int = 3) -> None:
    """A registry may answer 500 while another push is sending the same layer, so that is tried again."""
    if inspect_image(image) is None:
        raise SandboxError(f"There is no image {image!r} to push. Build it with: imagectl -b")
    repository, tag = parse_repository_tag(image)
    with talking(f"push {image}") as engine:
        for event in engine.push(repository, tag or "latest", stream=True, decode=True, auth_config=login):
            if error := event.get("error"):
                if tries > 1 and "HTTP status: 5" in error:
                    push(image, login, tries - 1)
                    return
                denied = re.search("denied|unauthorized|auth", error)
                advice = (
                    " Run `docker login`, or set REGISTRY_USERNAME and REGISTRY_PASSWORD." if denied else ""
                )
                raise SandboxError(f"Could not push {image}: {error}.{advice}")
            if event.get("status") not in (None, "Pushing", "Preparing", "Waiting"):
                print(printable(f"{event.get('id', image)}: {event['status']}"), file=sys.stderr, flush=True)


def require_private(repository: str, login: Login, hub_api: str) -> None:
    host, name = auth.resolve_repository_name(repository)
    try:
        with httpx.Client(timeout=10, follow_redirects=True) as client:
            private = (
                _on_docker_hub(client, hub_api, name, login)
                if host == auth.INDEX_NAME
                else _elsewhere(client, host, name)
            )
        reason = "it does not exist yet, or these credentials cannot see it"
    except (httpx.HTTPError, ValueError, KeyError, TypeError, AttributeError) as error:
        private = None
        reason = str(error).partition("\n")[0] or type(error).__name__
    if not private:
        finding = (
            f"Cannot tell whether {repository} is private ({reason})"
            if private is None
            else f"{repository} is public"
        )
        raise UsageError(
            f"{finding}. The images hold your repository and its history, so nothing was pushed. "
            "Create it as a private repository, or give --allow-public."
        )


def _on_docker_hub(client: httpx.Client, api: str, name: str, login: Login) -> bool | None:
    """Without a login, a private repository looks missing. A push to a missing one would make it public."""
    api = api.rstrip("/")
    namespace, _, repository = (name if "/" in name else f"library/{name}").partition("/")
    url = f"{api}/v2/namespaces/{namespace}/repositories/{repository}"
    reply = client.get(url)
    account = {key.lower(): value for key, value in login.items()}
    if reply.status_code in (401, 403, 404) and "password" in account:
        asking = {"identifier": account["username"], "secret": account["password"]}
        token = client.post(f"{api}/v2/auth/token", json=asking).raise_for_status().json()["access_token"]
        reply = client.get(url, headers={"Authorization": f"Bearer {token}"})
    return None if reply.status_code == 404 else reply.raise_for_status().json()["is_private"] is True


def _elsewhere(client: httpx.Client, host: str, name: str) -> bool | None:
    """Private means that a stranger is turned away, even with the anonymous token that the registry offers."""
    scheme = "http" if re.fullmatch(r"(localhost|127\.[\d.]+)(:\d+)?", host) else "https"
    url = f"{scheme}://{host}/v2/{name}/tags/list"
    reply = client.get(url)
    challenge = reply.headers.get("www-authenticate", "")
    if reply.status_code == 401 and challenge.lower().startswith("bearer"):
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        reply = client.get(fields.pop("realm"), params=fields)
        if reply.is_success:
            token = reply.json().get("token") or reply.json()["access_token"]
            reply = client.get(url, headers={"Authorization": f"Bearer {token}"})
    if reply.status_code in (401, 403):
        return True
    if reply.status_code != 404:
        reply.raise_for_status()
    return False
