"""What a visitor may send to the server.

Solara trusts its visitors as a notebook trusts its owner: a Vue widget will import and call any
Python name that the browser sends it, and a socket opens for a page from any origin. So only the
few messages that this app needs get through, and only from its own page.
"""

import json
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from marchland.analysis.app import limits

LOOPBACK = ("localhost", "127.0.0.1", "::1")
HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'self'",
    ),
    (b"x-content-type-options", b"nosniff"),
]
_HOUSEKEEPING = ("kernel_info_request", "comm_info_request", "comm_close", "shutdown_request")
_CONTROLS = ("solara.control", "jupyter.widget.control")
_METHODS = ("run", "app-status", "request_state", "request_states")


def allowed(text: str | None) -> bool:
    """Whether a socket message is the kernel's housekeeping or one of the page's own requests."""
    try:
        message = json.loads(text or "")
        kind, content = message["header"]["msg_type"], message["content"]
        if kind == "comm_open":
            return content["target_name"] in _CONTROLS
        if kind != "comm_msg":
            return kind in _HOUSEKEEPING
        data = content["data"]
        if data["method"] != "custom":
            return data["method"] in _METHODS
        event = data["content"]
        return set(event) == {"event", "data"} and event["event"] == "ask" and "id" in event["data"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return False


class Gate:
    """Middleware that checks hosts, origins, the number of tabs and every socket message.

    Parameters
    ----------
    local
        Answer only to loopback names, so that no web page can reach the app by pointing a name
        of its own at this machine.
    tabs
        The ids of the kernels that are open.
    """

    def __init__(self, app: ASGIApp, local: bool, tabs: Collection[str]) -> None:
        self.app, self.local, self.tabs = app, local, tabs

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        refusal = self._refusal(scope)
        if refusal and scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        if refusal:
            return await PlainTextResponse(refusal, status_code=403)(scope, receive, send)

        async def checked() -> Message:
            while True:
                message = await receive()
                if message["type"] != "websocket.receive" or allowed(message.get("text")):
                    return message

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *HEADERS]}
            await send(message)

        # Solara would take its address, for every later visitor, from a proxy's headers.
        kept: Any = [
            (name, value)
            for name, value in scope["headers"]
            if not (name.endswith(b"script-name") or name.startswith(b"x-forwarded-"))
        ]
        await self.app({**scope, "headers": kept}, checked, stamped)

    def _refusal(self, scope: Scope) -> str:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            if self.local and urlsplit(f"//{host}").hostname not in LOOPBACK:
                return "This app answers only on localhost. Start it with --host to share it."
            if origin is not None and urlsplit(origin).netloc != host:
                return "This app answers only its own page."
        except ValueError:
            return "The address is malformed."
        opening = scope["type"] == "websocket" or scope["path"] == "/"
        returning = any(part in self.tabs for part in scope["path"].split("/"))
        if opening and not returning and len(self.tabs) >= limits.TABS:
            return f"This app already has {limits.TABS} tabs open. Close one and reload."
        return ""
