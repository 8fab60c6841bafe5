"""Serving the page on loopback, with the data that it asks for."""

import threading
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from tribranch.base.web import listen, serving, url_of
from tribranch.errors import UsageError
from tribranch.server.lifetime import on_signal
from tribranch.viewer.data import Runs
from tribranch.viewer.page import render
from tribranch.viewer.tasks import Tasks

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "frame-ancestors 'none'",
}


async def serve(shown: Runs | Tasks, port: int) -> None:
    lock = threading.Lock()

    def answer(read: Callable[[Request], Any]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            try:
                with lock:
                    return JSONResponse(read(request), headers=_HEADERS)
            except UsageError as error:
                return JSONResponse({"error": str(error)}, 404, _HEADERS)

        return endpoint

    page = render("runs" if isinstance(shown, Runs) else "tasks")
    routes = [Route("/", lambda _: HTMLResponse(page, headers=_HEADERS))]
    if isinstance(shown, Runs):
        shown.overview()
        episode = answer(lambda r: shown.episode(task=r.query_params.get("task", ""), **r.path_params))
        routes += [
            Route("/overview", answer(lambda _: shown.overview())),
            Route("/episode/{index:int}/{number:int}", episode),
        ]
    else:
        detail = answer(lambda request: shown.detail(request.query_params.get("id", "")))
        routes += [Route("/tasks", answer(lambda _: shown.listing())), Route("/task", detail)]
    # Checking the host keeps out a web page whose name has been pointed at loopback.
    app = Starlette(
        routes=routes,
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
    )
    over = on_signal()
    with listen("127.0.0.1", port) as listener:
        async with serving(app, listener):
            print(f"Open {url_of(listener)}", flush=True)
            await over.wait()
