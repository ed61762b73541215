"""Serve the app with Solara: offline, without telemetry, and with only the routes it needs."""

import mimetypes
import os
import socket
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from marchland.analysis.app import limits
from marchland.analysis.app.loader import Opening
from marchland.analysis.app.saving import opened
from marchland.analysis.app.session import Session
from marchland.analysis.results.result import Rules, use_rules
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError

if TYPE_CHECKING:
    from starlette.applications import Starlette

PORT = 8765
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# Solara reads its settings from the environment when it is imported.
SOLARA = {
    "SOLARA_APP": "marchland.analysis.app.page",
    "SOLARA_MODE": "production",
    "SOLARA_TELEMETRY_MIXPANEL_ENABLE": "False",
    "SOLARA_TELEMETRY_SERVER_USER_ID": "none",
    "SOLARA_ASSETS_PROXY": "True",
    "SOLARA_ASSETS_FONTAWESOME_ENABLED": "False",
    "SOLARA_THEME_LOADER": "plain",
    "SOLARA_THEME_SHOW_BANNER": "False",
    "SOLARA_THEME_TITLE": "marchland",
    "SOLARA_KERNEL_CULL_TIMEOUT": "20m",
    "SOLARA_SESSION_HTTP_ONLY": "True",
}


def serve(
    scenario: PathLike | Scenario | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = PORT,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    rules: Rules = (),
    ready: Callable[[str], object] = print,
) -> None:
    """Serve the live app until interrupted.

    Parameters
    ----------
    scenario
        A file, a zip from the app, or a loaded scenario. By default the invented country. A
        cognitive map's file opens on that country.
    host
        The address to listen on. ``"0.0.0.0"`` shares the app with the local network.
    port
        0 takes any free one.
    settings
        Dotted scenario keys to change.
    seed
        In place of the scenario's.
    rules
        Python files whose rules, agents and couplings the scenario names.
    ready
        Called with the app's address once it can be opened.

    Returns
    -------
    None
        Once the server has stopped.
    """
    use_rules(rules)
    opening = opened(scenario, settings, seed)
    # A fault in the first steps, or a wait to compile, belongs here.
    _ = Session(opening.scenario).stage
    with _listen(host, port) as listener:
        import uvicorn

        address, port = listener.getsockname()[:2]
        local = address in ("127.0.0.1", "::1")
        config = uvicorn.Config(
            _application(opening, local),
            ws_per_message_deflate=not local,
            log_level="warning",
            proxy_headers=False,
            ws_max_size=limits.MESSAGE_BYTES,
            timeout_graceful_shutdown=2,
        )
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        shown = f"[{address}]" if ":" in address else address
        ready(f"http://{shown}:{port}")
        uvicorn.Server(config).run([listener])


def patient_client(script: str) -> str:
    """Solara's script for the browser, made to wait a minute for the server.

    After a dropped connection Solara discards a tab's model unless the server answers within half
    a second, which a classroom's Wi-Fi does not promise.
    """
    timeout = "'app-status timeout')), {})"
    if script.count(timeout.format(500)) != 1:
        raise MarchlandError(
            f"The app cannot set the reconnection timeout of Solara {version('solara-server')}. "
            'Install a tested version: pip install "solara[assets]==1.58.*"'
        )
    return script.replace(timeout.format(500), timeout.format(60_000))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise MarchlandError(
            f"Cannot listen on {host}, port {port}: {str(error.strerror).partition(' (')[0]}. "
            "Choose another --port, or a --host that is this machine's."
        ) from None
    # Accepted sockets inherit this. Without it, each frame waits 40 ms to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _application(opening: Opening, local: bool) -> "Starlette":
    os.environ.update(SOLARA)
    warnings.filterwarnings("ignore", "Cookies with samesite=none")
    from solara.server import kernel_context, server, settings
    from solara.server import starlette as solara
    from starlette.applications import Starlette
    from starlette.middleware import Middleware
    from starlette.middleware.gzip import GZipMiddleware
    from starlette.responses import Response
    from starlette.routing import Mount, Route, WebSocketRoute
    from starlette.staticfiles import StaticFiles

    from marchland.analysis.app import page
    from marchland.analysis.app.gate import Gate

    # Some Windows registries call these plain text, which a browser will not run or apply.
    for suffix, kind in MEDIA_TYPES.items():
        mimetypes.add_type(kind, suffix)
    # A program that imported Solara earlier has read its settings already.
    settings.telemetry.mixpanel_enable = False
    page.served[:] = [opening if local else replace(opening, portable=False)]
    client = patient_client((server.solara_static / "main-vuetify.js").read_text(encoding="utf-8"))
    routes = [
        Route("/static/main-vuetify.js", lambda _: Response(client, media_type="text/javascript")),
        Route("/", solara.root),
        Route("/readyz", solara.readyz),
        Route("/jupyter/api/kernels/{id}", solara.kernels),
        WebSocketRoute("/jupyter/api/kernels/{kernel_id}/{name}", solara.kernel_connection),
        Route("/_solara/api/close/{kernel_id}", solara.close, methods=["POST"]),
        # Solara's own route here downloads any file that it lacks, and deletes folders.
        Mount("/_solara/cdn", StaticFiles(directory=settings.assets.proxy_cache_dir)),
        Mount("/static/assets", StaticFiles(directory=server.solara_static.parent / "assets")),
        Mount("/static", StaticFiles(directory=server.solara_static)),
        Mount("/jupyter/nbextensions", solara.StaticNbFiles()),
    ]
    # Compression costs more than it saves when the browser is on this machine.
    packing = [] if local else [Middleware(GZipMiddleware, compresslevel=3)]
    middleware = [Middleware(Gate, local=local, tabs=kernel_context.contexts), *packing]
    return Starlette(routes=routes, middleware=middleware, lifespan=solara.lifespan)
