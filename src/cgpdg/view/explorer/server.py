"""Serving the explorer on this machine alone."""

import contextlib
import secrets
import socket
import sys
import time
import webbrowser
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from cgpdg.core.errors import DataError, Error
from cgpdg.core.extras import require
from cgpdg.core.threads import Abandoned, Stoppable, stopping
from cgpdg.decision.diagram import InfluenceDiagram
from cgpdg.inference.base import BaseModel
from cgpdg.inference.model import Model
from cgpdg.sequence.dynamic import DynamicNetwork
from cgpdg.view.explorer.cases import Case
from cgpdg.view.explorer.decision_cards import DiagramSession
from cgpdg.view.explorer.session import Json, Session
from cgpdg.view.explorer.unrolled import StepSession

if TYPE_CHECKING:
    from starlette.applications import Starlette

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8642
_PAGE = Path(__file__).parent / "page"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".svg": "image/svg+xml", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # the next model may be served at the same address
}


def explore(
    model: BaseModel, *, port: int | None = None, browser: bool = True, title: str = "Model", steps: int | None = None
) -> None:
    """Serve a page on which to click states and watch the beliefs move, until interrupted.

    It listens on loopback only: at `port`, or else at 8642 or any port that is free. With `browser`, it opens there.
    A dynamic network shows its first `steps`, by default about five.
    """
    with contextlib.suppress(KeyboardInterrupt), serving(model, title, port, steps) as address:
        print(f"Exploring {title} at {address} (Ctrl+C stops it)", file=sys.stderr, flush=True)
        if browser:
            webbrowser.open(address)
        while True:
            time.sleep(3600)


@contextlib.contextmanager
def serving(model: BaseModel, title: str, port: int | None = None, steps: int | None = None) -> Iterator[str]:
    """Serve from another thread, which works also in a notebook's event loop. Gives the page's address."""
    uvicorn = require("uvicorn", "explore")
    with contextlib.ExitStack() as questions:
        app = application(model, title, questions.enter_context(stopping()), steps)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none", lifespan="off"))
        with _listen(port) as listener, ThreadPoolExecutor(1) as pool:
            running = pool.submit(server.run, [listener])
            try:
                yield f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
            finally:
                questions.close()  # the server would wait for a long one
                server.should_exit = True
                running.result()


def _listen(port: int | None = None) -> socket.socket:
    """A socket on loopback."""
    try:
        listener = socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        raise DataError(f"Cannot listen on port {port}: {error}. Name another port, or none.") from None
    # A reply is written in two pieces, and the second would otherwise wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def application(
    model: BaseModel, title: str, stoppable: Stoppable = lambda job: job, steps: int | None = None
) -> "Starlette":
    """The page and its questions."""
    if steps is not None and not isinstance(model, DynamicNetwork):
        raise DataError(f"A {type(model).__name__} has no steps. Leave them out.")
    if not isinstance(model, Model | InfluenceDiagram | DynamicNetwork):
        raise DataError(
            "The explorer shows networks, influence diagrams, decision graphs and mixtures, and this is of type "
            f"{type(model).__name__}. Draw it with plot instead."
        )
    require("starlette", "explore")
    from starlette.applications import Starlette
    from starlette.concurrency import run_in_threadpool
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.requests import Request
    from starlette.responses import FileResponse, Response
    from starlette.routing import Route

    session: Session
    if isinstance(model, DynamicNetwork):
        session = StepSession(model, title, steps)
    else:
        session = Session(model, title) if isinstance(model, Model) else DiagramSession(model, title)
    # Any fault shows in the terminal, and the page does not wait for kernels to load.
    session.layout(Case())
    # A page that was built for another run of the server names that run, and is told to reload.
    tag = f'"{secrets.token_hex(8)}"'

    def reply(content: Json, status: int = 200) -> Response:
        return Response(msgspec.json.encode(content), status, {**_HEADERS, "ETag": tag}, "application/json")

    def question(path: str, answer: Callable[[Case], Json], may_be_slow: bool = False) -> Route:
        """Slow questions get a thread. The others take turns, since Graphviz is not thread-safe."""

        async def endpoint(request: Request) -> Response:
            # A page on another site cannot send this type without a permission that we never give.
            if request.headers.get("content-type") != "application/json":
                return reply({"error": "Send the case as application/json."}, 415)
            if request.headers.get("if-match", tag) != tag:
                return reply({"error": "The server has been restarted. Reload the page."}, 412)
            try:
                case = msgspec.json.decode(await request.body(), type=Case)
                return reply(await run_in_threadpool(stoppable(answer), case) if may_be_slow else answer(case))
            except (Error, msgspec.DecodeError) as error:
                return reply({"error": str(error)}, 400)
            except Abandoned:
                return reply({"error": "The server has been stopped."}, 503)

        return Route(path, endpoint, methods=["POST"])

    def file(path: Path) -> Route:
        def endpoint(_: Any) -> Response:
            return FileResponse(path, headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])

        return Route("/" + path.name.removesuffix("index.html"), endpoint)

    routes = [
        question("/api/model", session.description),
        question("/api/layout", session.layout),
        question("/api/beliefs", session.beliefs),
        question("/api/changes", session.changes, may_be_slow=True),
        question("/api/parameters", session.parameters, may_be_slow=True),
        question("/api/gains", session.gains, may_be_slow=True),
        *(file(path) for path in _PAGE.iterdir() if path.suffix in _MEDIA_TYPES),
    ]
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"], www_redirect=False)
    return Starlette(routes=routes, middleware=[hosts])
